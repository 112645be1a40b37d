lib_sources += files('landlock.c', 'rules.c')
