lib_sources += files(
  'capture.c', 'channel_client.c', 'code_folder.c', 'file_request.c', 'files_in.c', 'files_out.c',
  'freeze.c', 'hints.c', 'job.c', 'job_grading.c', 'job_json.c', 'losses.c', 'open.c', 'outcome.c',
  'ports.c', 'process.c', 'program.c', 'result.c', 'result_json.c', 'sandbox.c', 'save.c',
  'slot.c', 'tunnel.c',
)
lib_sources += files('home_command.c', 'refusals.c')
