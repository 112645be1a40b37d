lib_sources += files('remote/connection.c', 'remote/remote.c')
cli_sources += files('batch.c', 'fleet.c', 'journal.c', 'lines.c', 'local.c', 'progress.c')
