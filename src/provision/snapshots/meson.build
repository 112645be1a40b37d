lib_sources += files(
  'apply.c', 'capture.c', 'compare.c', 'diff.c', 'differences.c', 'entry.c', 'guard.c', 'history.c',
  'origin.c', 'reading.c', 'remote.c', 'review.c', 'save.c', 'snapshot.c',
)
