cli_sources += files('targets.c')
