lib_sources += files('kubectl.c', 'kubernetes.c', 'manifest.c', 'status.c')
unit_tests += files('../../../tests/unit/test_pod_plan.c', '../../../tests/unit/test_pod_status.c')
