# The helper is loaded by whatever interpreter the user has, perhaps on musl or an older glibc, so it
# takes neither sanitizers nor fortified calls.
native_helper = shared_module(
  '_native',
  files(
    'native/copy_ahead.c',
    'native/heap.c',
    'native/imports.c',
    'native/inherit.c',
    'native/job.c',
    'native/module.c',
    'native/removal.c',
    'native/shared.c',
    'native/stdout.c',
    'native/template.c',
  ),
  files('../src/wire/record.c', '../src/wire/warm_sets.c'),
  confinement_sources,
  name_prefix: '',
  include_directories: [includes, include_directories('.')],
  c_args: ['-U_FORTIFY_SOURCE', '-fno-sanitize=all', '-ffunction-sections', '-fdata-sections'],
  link_args: ['-Wl,--gc-sections', '-s', '-fno-sanitize=all'],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
)

gvisor_statx = shared_module(
  'gvisor_statx',
  'gvisor_statx.c',
  name_prefix: '',
  link_args: ['-s'],
  override_options: ['b_sanitize=none'],
)

guest_files = files(
  '__init__.py',
  'agent.py',
  'boot.py',
  'channel.py',
  'display.py',
  'errors.py',
  'host.py',
  'imports.py',
  'preload.py',
  'program.py',
  'seeds.py',
  'session.py',
  'template.py',
  'values.py',
  'viewers.py',
)

subdir('warm')
subdir('wasm')

sources += custom_target(
  'embedded',
  input: [guest_files, warm_files, wasm_files, native_helper, gvisor_statx],
  output: 'embedded.c',
  command: [python, files('embed.py'), '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
