lib_sources += files('frame.c', 'message.c', 'plan.c', 'siphash.c')
guest_sources += files('frame.c', 'message.c', 'plan.c', 'siphash.c')
