lib_sources += files('../libcurl/libcurl.c', 'connection.c', 'remote.c')
unit_tests += files('../../tests/unit/test_remote.c')
