foreach name : [
  'capture.c', 'channel.c', 'compile.c', 'files_in.c', 'files_out.c', 'hints.c', 'job.c', 'job_json.c',
  'language.c', 'process.c', 'result.c', 'result_json.c', 'result_files.c', 'run.c', 'sandbox.c',
  'session.c', 'tunnel.c', 'file_calls.c', 'command.c', 'outcome.c',
]
  if fs.exists(name)
    lib_sources += files(name)
  endif
endforeach
