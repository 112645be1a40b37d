# What a system-wide installation has beside the programs.
if get_option('wheel')
  subdir_done()
endif

datadir = get_option('datadir')
install_data(
  'completions/agent-sandbox.bash',
  rename: 'agent-sandbox',
  install_dir: datadir / 'bash-completion/completions',
)
install_data('completions/_agent-sandbox', install_dir: datadir / 'zsh/site-functions')
install_data('completions/agent-sandbox.fish', install_dir: datadir / 'fish/vendor_completions.d')
install_data('apparmor/agent-sandbox', install_dir: datadir / 'agent-sandbox/apparmor')
meson.add_install_script('install-launcher', guest, libexecdir)
