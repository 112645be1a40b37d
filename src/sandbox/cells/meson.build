lib_sources += files('cell.c', 'interpreter.c', 'packet.c', 'shell.c', 'shell_request.c')
embedded += files('charts.py', 'interpreter.py', 'shell.sh')
