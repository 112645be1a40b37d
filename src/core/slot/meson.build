guest_sources += files('fork.c', 'holder.c', 'mounts.c', 'placement.c', 'reset.c', 'slot.c', 'template.c', 'traces.c')
