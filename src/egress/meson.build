lib_sources += files(
  'connection.c', 'dial.c', 'dns.c', 'doors.c', 'egress.c', 'gateway.c', 'gateway_call.c',
  'gateway_serve.c', 'host.c', 'http.c', 'proxy.c', 'ranges.c', 'relay.c', 'resolver.c', 'rules.c',
  'thread.c', 'tls.c', 'upstream.c',
)
