lib_sources += files('index.c', 'installer.c', 'packages.c', 'pip.c', 'store.c')
embedded += files('install.py')
