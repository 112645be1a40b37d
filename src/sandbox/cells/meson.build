lib_sources += files('cell.c', 'interpreter.c', 'packet.c')
embedded += files('interpreter.py')
