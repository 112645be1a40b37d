# The Python package: its sources, and a copy of the library that ctypes loads from beside them.
python = import('python').find_installation(required: get_option('wheel'))
if not python.found()
  subdir_done()
endif

python.install_sources(
  files(
    'agent_sandbox/__init__.py', 'agent_sandbox/_async.py', 'agent_sandbox/_box.py',
    'agent_sandbox/_call.py', 'agent_sandbox/_errors.py', 'agent_sandbox/_handle.py',
    'agent_sandbox/_job.py', 'agent_sandbox/_library.py', 'agent_sandbox/_many.py',
    'agent_sandbox/_policy.py', 'agent_sandbox/_process.py', 'agent_sandbox/_results.py',
    'agent_sandbox/_plain.py', 'agent_sandbox/_review.py', 'agent_sandbox/_sandbox.py',
    'agent_sandbox/_shell.py', 'agent_sandbox/_inspect.py', 'agent_sandbox/py.typed',
  ),
  subdir: 'agent_sandbox',
  pure: true,
)

package_dir = python.get_install_dir(pure: true, subdir: 'agent_sandbox')
exports = meson.project_source_root() / 'src/libagent-sandbox.map'
link_args = ['-Wl,--version-script=' + exports]

# A wheel cannot ask for jansson and inih, so it carries them, with their notices.
if get_option('wheel')
  link_args += '-Wl,-rpath,$ORIGIN'
  sys_root = meson.get_external_property('sys_root', '')
  foreach soname, notices : {
    'libjansson.so.4': ['/usr/share/doc/libjansson4/copyright', '/usr/share/licenses/jansson/LICENSE'],
    'libinih.so.1': ['/usr/share/doc/libinih1/copyright', '/usr/share/licenses/inih/LICENSE.txt'],
  }
    found = run_command(cc.cmd_array(), '-print-file-name=' + soname, check: true).stdout().strip()
    copies = { soname: found }
    foreach notice : notices
      copies += fs.is_file(sys_root + notice) ? { soname + '.license': sys_root + notice } : {}
    endforeach
    foreach name, source : fs.is_absolute(found) ? copies : {}
      configure_file(input: source, output: name, copy: true, install_dir: package_dir)
    endforeach
  endforeach
endif

# ctypes needs nothing of Python's ABI, so one wheel serves every version of Python 3.
shared_module(
  'agent-sandbox-python',
  objects: lib_static.extract_all_objects(recursive: false),
  dependencies: lib_deps,
  link_args: link_args,
  link_depends: exports,
  install: true,
  install_dir: package_dir,
)
