both = files('buf.c', 'error.c', 'io.c', 'path.c', 'strv.c', 'text.c')
guest_sources += both
lib_sources += both + files('cache.c', 'embed.c', 'sha256.c', 'spawn.c', 'version.c')
unit_tests += files('../../tests/unit/test_base.c', '../../tests/unit/test_hostile_guest.c')
