wasm_files = files(
  '_native.py',
  'clock.mjs',
  'compiler.mjs',
  'errno.mjs',
  'grants.mjs',
  'heap.mjs',
  'interpreter.mjs',
  'machine.mjs',
  'main.mjs',
  'node.mjs',
  'path_calls.mjs',
  'signals.mjs',
  'snapshot.mjs',
  'start.py',
  'stream_calls.mjs',
  'streams.mjs',
  'wasm_platform.py',
  'wasm_pwd.py',
  'wasm_warm.py',
)

# `hutch setup wasm` takes its snapshot outside any cell, so it needs these as files too.
if get_option('python_package')
  agent_folder = python.get_install_dir() / 'hutch/_agent'
  install_data(guest_files, install_dir: agent_folder, install_tag: 'python-runtime')
  install_data(wasm_files, install_dir: agent_folder / 'wasm', install_tag: 'python-runtime')
endif
