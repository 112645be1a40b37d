lib_sources += files(
  'apart.c', 'bytecode.c', 'cases.c', 'checker.c', 'compare.c', 'grading.c', 'harness.c',
  'verdict.c',
)
foreach part : ['callee', 'caller', 'common', 'expected', 'frameworks', 'plain', 'suite', 'together']
  embedded += files('harness' / part + '.py')
endforeach
embedded += files('harness/together.js')
