guest_sources += files(
  'channel.c', 'child.c', 'command.c', 'cpus.c', 'doze.c', 'file_put.c', 'file_remove.c',
  'file_send.c', 'files.c', 'gate.c', 'glob.c', 'hidden.c', 'inodes.c', 'kernel.c', 'landlock.c',
  'lap.c', 'limits.c', 'listeners.c', 'main.c', 'meter.c', 'peak.c', 'processes.c', 'resolve.c', 'serve.c',
  'setup.c', 'sockets.c', 'stall.c', 'storage.c',
  'suspect.c', 'tunnel.c', 'watchdog.c',
)

# The guest is static, and no option of the main build applies to it. With musl it is a seventh of
# the size that it has with glibc, and starts faster. musl-gcc sees no kernel headers by default.
musl = find_program('musl-gcc', required: false)
cross_musl = meson.get_external_property('musl_cc', [])
if cross_musl.length() > 0
  headers = meson.get_external_property('sys_root') / 'usr/include'
  guest_cc = cross_musl + [
    '-static', '-idirafter', headers,
    '-idirafter', headers / '@0@-linux-gnu'.format(host_machine.cpu_family()),
  ]
elif musl.found() and not meson.is_cross_build()
  guest_cc = [
    musl.full_path(), '-static', '-idirafter', '/usr/include',
    '-idirafter', '/usr/include/@0@-linux-gnu'.format(host_machine.cpu_family()),
  ]
else
  guest_cc = cc.cmd_array() + ['-static']
endif
guest_cc += common_args + [
  '-std=gnu11', '-O2', '-Wall', '-Wextra', '-ffunction-sections', '-fdata-sections',
  '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
] + (get_option('werror') ? ['-Werror'] : [])

guest_object = generator(
  find_program('env'),
  arguments: [guest_cc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@'],
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
)
guest = custom_target(
  input: guest_object.process(guest_sources, preserve_path_from: meson.project_source_root()),
  output: 'guest',
  command: [guest_cc, '-s', '-Wl,--gc-sections', '@INPUT@', '-o', '@OUTPUT@'],
)
embedded += guest

# Never built: it is here so that linters and editors learn how the sources compile.
static_library('guest-sources', guest_sources, include_directories: includes, build_by_default: false)
