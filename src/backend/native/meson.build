lib_sources += files('native.c')
