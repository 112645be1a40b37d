lib_sources += files('boot.c', 'jail.c', 'kernel.c', 'microvm.c', 'program.c', 'qemu.c', 'unpack.c')
guest_sources += files('inside/host.c', 'inside/init.c')
