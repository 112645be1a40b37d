lib_sources += files(
  'backend.c', 'host_ids.c', 'inspect.c', 'launcher.c', 'link.c', 'python.c', 'root.c',
  'root_system.c',
)
