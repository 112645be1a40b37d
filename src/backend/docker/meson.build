lib_sources += files(
  'cli.c', 'container.c', 'create.c', 'deliver.c', 'docker.c', 'engine.c', 'image.c', 'label.c',
  'mounts.c',
)
