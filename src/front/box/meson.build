cli_sources += files('copy.c', 'holder.c', 'launch.c')
