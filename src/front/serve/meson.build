cli_sources += files(
  'access.c', 'fusion/common.c', 'fusion/run_code.c', 'fusion/run_jupyter.c',
  'gate.c', 'metrics.c', 'page.c', 'profile_writer.c', 'reports.c', 'routes.c',
  'run.c', 'server.c', 'tasks.c',
)

foreach name : [
  'api.js', 'app.js', 'chaos.js', 'dom.js', 'editor.js', 'examples.js', 'form.js', 'format.js',
  'icon.svg', 'index.html', 'latency.js', 'openapi.json', 'recent.js', 'report.js', 'result.js',
  'run.js', 'store.js', 'style.css', 'words.json',
]
  embedded += files('../../../web' / name)
endforeach
