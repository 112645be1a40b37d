lib_sources += files('failure.c', 'fresh.c', 'provision.c', 'run.c')
