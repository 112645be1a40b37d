both = files('frame.c', 'message.c', 'plan.c', 'siphash.c')
guest_sources += both
lib_sources += both
