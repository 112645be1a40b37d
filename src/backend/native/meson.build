lib_sources += files('cgroup.c', 'cgroup_scope.c', 'cgroup_tree.c', 'native.c', 'plan.c')
