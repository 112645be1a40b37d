lib_sources += files(
  'container.c', 'create.c', 'deliver.c', 'docker.c', 'engine.c', 'ids.c', 'image.c', 'label.c',
  'seccomp.c',
)
