lib_sources += files('kubectl.c', 'kubernetes.c', 'manifest.c', 'pod.c', 'status.c')
