lib_sources += files('capture.c', 'entry.c', 'origin.c', 'reading.c', 'save.c', 'snapshot.c')
