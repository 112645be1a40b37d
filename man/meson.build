scdoc = find_program('scdoc', required: false)
if scdoc.found() and not get_option('wheel')
  custom_target(
    input: 'agent-sandbox.1.scd',
    output: 'agent-sandbox.1',
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
