guest_sources += files('fork.c', 'holder.c', 'mounts.c', 'reset.c', 'slot.c', 'template.c', 'traces.c')
