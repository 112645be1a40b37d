cli_sources += files(
  'cmd_run.c', 'flags.c', 'main.c', 'messages.c', 'out_file.c', 'signals.c', 'terminal.c',
)
