lib_sources += files('ahead.c', 'cpus.c', 'eligible.c', 'pool.c', 'runner.c', 'seats.c')
subdir('grading')
