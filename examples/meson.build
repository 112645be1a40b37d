# Linked as a user's program is: to the shared library, with only the public header.
if not get_option('wheel')
  executable(
    'run', 'run.c', include_directories: include_directories('../include'), link_with: lib_shared,
  )
endif
