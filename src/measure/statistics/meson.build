lib_sources += files('stats.c')
