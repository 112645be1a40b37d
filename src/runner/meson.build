lib_sources += files('cpus.c', 'eligible.c', 'runner.c', 'seats.c')
subdir('grading')
