lib_sources += files('audit.c', 'entry.c', 'sink.c')
