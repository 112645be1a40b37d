lib_sources += files('compile.c', 'language.c')
