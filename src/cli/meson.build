# The other commands are listed by the folders that implement them.
cli_sources += files(
  'main.c', 'flags.c', 'messages.c', 'out_file.c', 'signals.c', 'terminal.c', 'trial.c',
  'cmd_run.c', 'cmd_profiles.c', 'cmd_cleanup.c',
  'cmd_doctor.c', 'doctor/fix.c', 'doctor/kernel.c',
  'cmd_latency.c', 'latency/measure.c', 'latency/report.c', 'latency/targets.c',
)
embedded += files('../../packaging/apparmor/agent-sandbox')
unit_tests += files('../../tests/unit/test_library.c')
