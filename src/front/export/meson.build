lib_sources += files('compose.c', 'docker.c', 'export.c', 'kubernetes.c', 'yaml.c')
