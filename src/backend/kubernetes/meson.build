lib_sources += files('kubectl.c', 'kuberc.c', 'kubernetes.c', 'manifest.c', 'pod.c', 'status.c')
