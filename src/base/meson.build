lib_sources += files(
  'buf.c', 'cache.c', 'embed.c', 'error.c', 'gzip.c', 'io.c', 'json_document.c',
  'json_unexpanded.c', 'json_value.c', 'libcurl.c', 'library.c', 'path.c', 'sha256.c', 'spawn.c',
  'strv.c', 'text.c', 'version.c',
)
guest_sources += files('buf.c', 'error.c', 'io.c', 'path.c', 'strv.c', 'text.c')
