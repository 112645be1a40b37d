cli_sources += files(
  'address.c', 'http.c', 'json.c', 'libmhd.c', 'multipart.c', 'relay.c', 'reply.c', 'request.c',
  'spool.c', 'tunnel.c',
)
