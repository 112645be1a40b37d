lib_sources += files('bundle.c', 'gvisor.c', 'layers.c', 'limits.c', 'oci.c')
guest_sources += files('inside/seed.c', 'inside/stage.c')

# It is loaded inside sandboxes, so no option of the main build applies to it.
embedded += custom_target(
  input: 'statx_shim.c',
  output: 'statx-shim.so',
  command: [
    cc.cmd_array(), '-D_GNU_SOURCE', '-O2', '-s', '-shared', '-fPIC', '-nostdlib',
    '-fno-stack-protector', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
