lib_sources += files('cases.c', 'compare.c', 'cpus.c', 'eligible.c', 'runner.c', 'seats.c')
