lib_sources += files(
  'container.c', 'create.c', 'deliver.c', 'docker.c', 'engine.c', 'image.c', 'label.c', 'seccomp.c',
)
