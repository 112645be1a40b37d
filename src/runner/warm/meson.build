lib_sources += files('template.c')

# The object that is preloaded into the user's Python. It links to no C library, so that it takes
# the interpreter's own, and no option of the main build, such as a sanitizer, applies to it.
warm_sources = files(
  'entry.c', 'interpreter.c', 'pages.c', '../../core/slot/template.c',
  '../../core/guest/kernel.c', '../../core/wire/frame.c', '../../core/wire/message.c',
  '../../base/buf.c', '../../base/io.c', '../../base/path.c', '../../base/strv.c',
)
warm_cc = cc.cmd_array() + common_args + [
  '-std=gnu11', '-O2', '-Wall', '-Wextra', '-fPIC', '-fvisibility=hidden', '-ffunction-sections',
  '-fdata-sections', '-U_FORTIFY_SOURCE', '-I' + meson.project_source_root() / 'include',
  '-I' + meson.project_source_root() / 'src',
] + (get_option('werror') ? ['-Werror'] : [])
warm_object = generator(
  find_program('env'),
  arguments: [warm_cc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@'],
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
)
embedded += files('template.py')
embedded += custom_target(
  input: warm_object.process(warm_sources),
  output: 'warm.so',
  command: [
    cc.cmd_array(), '-shared', '-nostdlib', '-s', '-Wl,--gc-sections,-z,relro,-z,now', '@INPUT@',
    '-lgcc', '-o', '@OUTPUT@',
  ],
)

# Never built: it is here so that linters and editors learn how the sources compile.
static_library('warm-sources', warm_sources, include_directories: includes, build_by_default: false)
