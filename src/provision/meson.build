lib_sources += files('provision.c', 'run.c')
