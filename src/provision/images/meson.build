lib_sources += files(
  'attach.c', 'credentials.c', 'image.c', 'manifest.c', 'pull.c', 'reference.c', 'registry.c',
  'source.c', 'transfer.c', 'unpack.c',
)

# It runs inside a sandbox, so it alone links to libarchive, and no sanitizer applies to it.
embedded += executable(
  'unpacker', 'unpacker/main.c', 'unpacker/tree.c', '../../base/buf.c', '../../base/path.c',
  include_directories: includes,
  dependencies: dependency('libarchive'),
  link_args: '-s',
  override_options: 'b_sanitize=none',
  pie: true,
)
