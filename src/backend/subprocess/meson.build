lib_sources += files('subprocess.c')
