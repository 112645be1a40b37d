lib_sources += files('frame.c', 'message.c', 'plan.c', 'siphash.c', 'slot.c')
guest_sources += files('frame.c', 'message.c', 'plan.c', 'siphash.c', 'slot.c')
