lib_sources += files('bundle.c', 'gvisor.c', 'limits.c', 'spec.c')
