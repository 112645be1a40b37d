lib_sources += files('backend.c', 'launcher.c', 'link.c')
