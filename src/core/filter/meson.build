filter_compiler = executable(
  'compile-filter', 'compile.c', 'rules.c',
  c_args: common_args,
  include_directories: includes,
  dependencies: dependency('libseccomp', version: '>= 2.5', native: true),
  override_options: 'b_sanitize=none',
  native: true,
)
compiled_filter = custom_target(
  output: 'compiled.c', command: [filter_compiler, host_machine.cpu_family()], capture: true,
)
lib_sources += [files('filter.c', 'rules.c'), compiled_filter]
guest_sources += files('hold.c')
