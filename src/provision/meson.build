lib_sources += files('failure.c', 'fresh.c', 'provision.c', 'run.c')
lib_sources += files('etc/copy.c', 'etc/md5.c', 'etc/packaged.c', 'etc/sync.c')
lib_sources += files('tools/editable.c', 'tools/share.c', 'tools/tools.c')
