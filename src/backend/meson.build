lib_sources += files('backend.c', 'order.c')
