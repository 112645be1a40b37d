cli_sources += files('measure.c', 'report.c', 'targets.c')
