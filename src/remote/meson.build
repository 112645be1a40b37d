lib_sources += files('../libcurl/libcurl.c', 'connection.c', 'remote.c')
