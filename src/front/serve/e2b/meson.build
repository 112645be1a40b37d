cli_sources += files(
  'boxes.c', 'command.c', 'common.c', 'contexts.c', 'control.c', 'execute.c', 'filesystem.c',
  'keys.c', 'process.c', 'transfer.c',
)
