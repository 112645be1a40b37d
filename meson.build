project(
  'agent-sandbox', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.63',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
fs = import('fs')
python3 = find_program('/usr/bin/python3', 'python3')
includes = include_directories('include', 'src')
libexecdir = get_option('prefix') / get_option('libexecdir') / 'agent-sandbox'

common_args = [
  '-D_GNU_SOURCE', '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers', '-fstack-protector-strong', '-fstack-clash-protection',
] + cc.get_supported_arguments('-Wno-format-truncation')
add_project_arguments(
  common_args,
  '-DASB_VERSION="@0@"'.format(meson.project_version()),
  '-DASB_LIBEXECDIR="@0@"'.format(libexecdir),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

# Each shared library adds to the start of every run, so the two small ones are linked statically
# where the distribution allows it. libcurl and libmicrohttpd are loaded by the code that uses them.
jansson = dependency('jansson')
inih = dependency('inih')
lib_deps = [dependency('threads'), cc.find_library('dl', required: false)]
exe_deps = lib_deps
foreach name, dep : { 'jansson': jansson, 'inih': inih }
  archive = cc.find_library(name, static: true, required: false)
  exe_deps += archive.found() ? [archive, dep.partial_dependency(compile_args: true)] : dep
endforeach
lib_deps += [jansson, inih]
header_deps = [
  dependency('libcurl').partial_dependency(compile_args: true),
  dependency('libmicrohttpd').partial_dependency(compile_args: true),
]

# Each folder adds to these.
lib_sources = []
cli_sources = []
guest_sources = []
embedded = [] # files and built targets, found at run time by asb_embedded_find()

# From the bottom of the house up. The guest comes last: the others add to its sources.
foreach folder : [
  'base',
  'core/filter', 'core/launcher', 'core/plan', 'core/policy', 'core/session', 'core/slot', 'core/wire',
  'backend', 'backend/docker', 'backend/gvisor', 'backend/kubernetes', 'backend/landlock',
  'backend/microvm', 'backend/native', 'backend/subprocess',
  'egress',
  'sandbox', 'sandbox/audit', 'sandbox/cells', 'sandbox/language', 'sandbox/named',
  'provision', 'provision/images', 'provision/languages', 'provision/packages',
  'provision/project', 'provision/snapshots', 'provision/store',
  'runner', 'runner/warm',
  'measure/chaos', 'measure/latency', 'measure/statistics', 'measure/targets',
  'front/batch', 'front/cli', 'front/export', 'front/grade', 'front/mcp',
  'front/serve', 'front/serve/e2b', 'front/serve/http',
  'core/guest',
]
  subdir('src' / folder)
endforeach

embedded_c = custom_target(
  input: embedded,
  output: 'embedded.c',
  command: [python3, files('scripts/embed.py'), '@OUTPUT@', '@SOURCE_ROOT@', '@INPUT@'],
)

lib_static = static_library(
  'agent-sandbox', lib_sources, embedded_c,
  include_directories: includes,
  dependencies: lib_deps + header_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  install: not get_option('wheel'),
)
# For programs in this tree: the library with its private headers.
lib_internal = declare_dependency(
  link_whole: lib_static, include_directories: includes, dependencies: lib_deps + header_deps,
)

if not get_option('wheel')
  version_script = meson.current_source_dir() / 'src/libagent-sandbox.map'
  lib_shared = shared_library(
    'agent-sandbox',
    link_whole: lib_static,
    dependencies: lib_deps,
    link_args: '-Wl,--version-script=' + version_script,
    link_depends: version_script,
    version: meson.project_version(),
    install: true,
  )
  install_subdir('include', install_dir: get_option('includedir'), strip_directory: true)
  import('pkgconfig').generate(
    lib_shared,
    description: 'Run untrusted code under a named hardening profile',
    libraries_private: ['-ljansson', '-linih', '-ldl', '-pthread'], # for the static library
  )
endif

cli = executable(
  'agent-sandbox', cli_sources,
  objects: lib_static.extract_all_objects(recursive: false),
  include_directories: includes,
  dependencies: exe_deps + header_deps,
  pie: true,
  install: true,
)

foreach folder : ['tests/unit', 'man', 'examples', 'python', 'packaging']
  subdir(folder)
endforeach
