lib_sources += files('cache.c', 'compile.c')
foreach language : [
  'bash', 'c', 'cpp', 'csharp', 'go', 'go_test', 'java', 'lua', 'node', 'perl', 'php', 'pytest',
  'python', 'r', 'ruby', 'rust', 'sh', 'typescript',
]
  embedded += files('../../../languages' / language + '.ini')
endforeach
foreach support : ['assertions.cs', 'go.sh', 'java.sh', 'line-buffered.c']
  embedded += files('../../../languages/support' / support)
endforeach
