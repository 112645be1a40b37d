cli_sources += files(
  '../cli/cmd_serve.c', 'access.c', 'fusion.c', 'gate.c', 'metrics.c', 'page.c', 'reports.c',
  'routes.c', 'run.c', 'server.c', 'tasks.c',
  'e2b/boxes.c', 'e2b/command.c', 'e2b/common.c', 'e2b/contexts.c', 'e2b/control.c',
  'e2b/execute.c', 'e2b/filesystem.c', 'e2b/keys.c', 'e2b/process.c', 'e2b/transfer.c',
  'http/address.c', 'http/gzip.c', 'http/http.c', 'http/json.c', 'http/libmhd.c',
  'http/multipart.c', 'http/reply.c', 'http/request.c',
)

foreach name : [
  'api.js', 'app.js', 'chaos.js', 'dom.js', 'editor.js', 'examples.js', 'format.js', 'icon.svg',
  'index.html', 'latency.js', 'openapi.json', 'recent.js', 'report.js', 'result.js', 'run.js',
  'style.css',
]
  embedded += files('../../web' / name)
endforeach

unit_tests += files('../../tests/unit/test_multipart.c')
