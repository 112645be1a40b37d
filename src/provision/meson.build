lib_sources += files('run.c')
