lib_sources += files('landlock.c', 'rules.c')
guest_sources += files('../../guest/taskgate.c')
