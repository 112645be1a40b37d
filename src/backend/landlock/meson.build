lib_sources += files('landlock.c', 'rules.c')
guest_sources += files('../../guest/taskgate.c')
unit_tests += files('../../../tests/unit/test_landlock_plan.c')
