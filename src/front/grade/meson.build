cli_sources += files('check.c', 'dialect.c', 'records.c', 'score.c', 'set.c')
