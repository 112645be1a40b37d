lib_sources += files(
  'ini_file.c', 'json.c', 'limit_keys.c', 'mount.c', 'policy.c', 'profile.c', 'protection.c',
  'reach.c', 'settings.c', 'value.c',
)
foreach profile : ['subprocess', 'docker-baseline', 'hardened', 'agent', 'judge', 'coding']
  embedded += files('../../../profiles' / profile + '.ini')
endforeach
