lib_sources += files('cases.c', 'compare.c', 'cpus.c', 'eligible.c', 'runner.c', 'seats.c')
cli_sources += files(
  '../cli/cmd_batch.c', 'batch.c', 'fleet.c', 'journal.c', 'lines.c', 'local.c', 'progress.c',
)
unit_tests += files('../../tests/unit/test_compare.c', '../../tests/unit/test_seats.c')
