lib_sources += files('cpus.c', 'eligible.c', 'pool.c', 'runner.c', 'seats.c')
subdir('grading')
