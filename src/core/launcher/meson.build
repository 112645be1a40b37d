guest_sources += files('cgroup.c', 'ids.c', 'init.c', 'launch.c', 'root.c', 'scope_holder.c')
