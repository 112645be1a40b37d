lib_sources += files('cell.c', 'interpreter.c', 'packet.c', 'shell.c', 'shell_request.c')
embedded += files('interpreter.py', 'shell.sh')
