lib_sources += files('command.c', 'file.c', 'language.c')
