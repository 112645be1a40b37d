cli_sources += files(
  'boxes.c', 'command.c', 'common.c', 'contexts.c', 'control.c', 'execute.c', 'filesystem.c',
  'keys.c', 'process.c', 'transfer.c',
)
cli_sources += files(
  'labels.c', 'pause.c', 'ports.c', 'samples.c', 'shelf.c', 'snapshots.c', 'terms.c', 'usage.c',
  'links.c', 'watch.c',
)
embedded += files('kernel.js', 'kernels.py')
