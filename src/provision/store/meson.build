lib_sources += files('layers.c', 'prune.c', 'records.c', 'staging.c', 'store.c')
