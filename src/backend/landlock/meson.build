lib_sources += files('landlock.c', 'rules.c')
unit_tests += files('../../../tests/unit/test_landlock_plan.c')
