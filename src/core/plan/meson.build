lib_sources += files(
  'cgroup.c', 'cgroup_scope.c', 'cgroup_tree.c', 'host_ids.c', 'inspect.c', 'link.c', 'native.c',
  'python.c', 'root.c', 'root_system.c', 'slot.c', 'spawn.c', 'spec.c',
)
lib_sources += files('layers.c', 'root_etc.c', 'root_writable.c', 'storage.c', 'sweep.c')
