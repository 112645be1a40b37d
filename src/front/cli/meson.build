cli_sources += files(
  'batching.c', 'box/copy.c', 'box/holder.c', 'box/launch.c', 'changes.c', 'cmd_batch.c',
  'cmd_box.c', 'cmd_chaos.c', 'cmd_cleanup.c', 'cmd_demo.c', 'cmd_doctor.c', 'cmd_export.c',
  'cmd_grade.c', 'cmd_image.c', 'cmd_latency.c', 'cmd_mcp.c', 'cmd_profiles.c', 'cmd_run.c',
  'cmd_serve.c', 'cmd_shell.c', 'console.c', 'doctor/fix.c', 'doctor/kernel.c', 'flags.c', 'main.c',
  'messages.c', 'out_file.c', 'review.c', 'signals.c', 'terminal.c', 'trial.c',
)
embedded += files('../../../packaging/apparmor/agent-sandbox')
