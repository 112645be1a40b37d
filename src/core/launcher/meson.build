guest_sources += files(
  'cgroup.c', 'cgroup_slot.c', 'ids.c', 'init.c', 'launch.c', 'mount.c', 'network.c', 'node.c',
  'overlays.c', 'storage.c', 'refuse.c', 'root.c',
  'scope_holder.c',
)
