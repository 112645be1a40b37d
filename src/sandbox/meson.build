lib_sources += files(
  'capture.c', 'channel.c', 'compile.c', 'file_request.c', 'files_in.c', 'files_out.c', 'hints.c',
  'job.c', 'job_json.c', 'language.c', 'open.c', 'outcome.c', 'process.c', 'program.c', 'result.c',
  'result_files.c', 'result_json.c', 'run.c', 'sandbox.c', 'session.c', 'tunnel.c',
)
