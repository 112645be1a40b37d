lib_sources += files('cell.c', 'interpreter.c', 'packet.c')
embedded += files('interpreter.py')
unit_tests += files('../../tests/unit/test_cell.c')
