lib_sources += files('backend.c', 'call.c', 'complaint.c', 'mounts.c', 'order.c', 'under_gvisor.c')
