lib_sources += files(
  'compose.c', 'container.c', 'docker.c', 'export.c', 'kubernetes.c', 'pod.c', 'seccomp.c', 'yaml.c',
)
cli_sources += files('../../cli/cmd_export.c')
unit_tests += files('../../../tests/unit/test_container.c')
