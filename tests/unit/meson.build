# cmocka programs of one file each, which may call anything in the library.
cmocka = dependency('cmocka', required: get_option('tests'))
foreach name : not cmocka.found() ? [] : [
  'test_base',
  'test_cell',
  'test_compare',
  'test_complaint',
  'test_container',
  'test_egress_http',
  'test_egress_rules',
  'test_egress_tls',
  'test_etc_copy',
  'test_filter',
  'test_frame',
  'test_gate',
  'test_hostile_guest',
  'test_job',
  'test_landlock_plan',
  'test_library',
  'test_multipart',
  'test_native_plan',
  'test_pod_plan',
  'test_pod_status',
  'test_policy',
  'test_remote',
  'test_seats',
  'test_session',
  'test_spec',
]
  test(name, executable(name, name + '.c', dependencies: [lib_internal, cmocka]))
endforeach
