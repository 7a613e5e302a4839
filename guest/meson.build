# See install_guest_library(). A wheel's data folder is the prefix itself.
libraries_dir = get_option('datadir') / (get_option('python_package') ? 'share/hutch' : 'hutch')

subdir('native/checkpoint')

# The helper is loaded by whatever interpreter the user has, perhaps on musl or an older glibc, so it
# takes neither sanitizers nor fortified calls, nor the names for large files: musl has no fcntl64.
native_helper = shared_module(
  '_native',
  files(
    'native/copy_ahead.c',
    'native/heap.c',
    'native/imports.c',
    'native/inherit.c',
    'native/job.c',
    'native/module.c',
    'native/objects.c',
    'native/old_glibc.c',
    'native/removal.c',
    'native/shared.c',
    'native/spawn.c',
    'native/stdout.c',
    'native/template.c',
  ),
  files(
    '../src/gvisor/enter.c',
    '../src/landlock/enter.c',
    '../src/protocol/packet.c',
    '../src/protocol/warm_sets.c',
    '../src/untrusted/record.c',
  ),
  checkpoint_sources,
  base_sources,
  entering_sources,
  name_prefix: '',
  include_directories: [includes, include_directories('.')],
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-fno-sanitize=all', '-ffunction-sections', '-fdata-sections'],
  link_args: ['-Wl,--gc-sections', '-s', '-fno-sanitize=all', for_old_loaders],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: libraries_dir,
)

landlock_preload = shared_module(
  'landlock_preload',
  files(
    'landlock/absent_files.c',
    'landlock/exec.c',
    'landlock/interrupted.c',
    'landlock/own_memory.c',
    'landlock/shared_memory.c',
    'landlock/sizes.c',
    'landlock/sockets.c',
    'landlock/users.c',
  ),
  name_prefix: '',
  include_directories: includes,
  dependencies: [dependency('dl'), dependency('threads')],
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-fno-sanitize=all'],
  link_args: ['-s', '-fno-sanitize=all'],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: libraries_dir,
)

gvisor_statx = shared_module(
  'gvisor_statx',
  ['gvisor_statx.c', 'gvisor_sysconf.c'],
  c_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS'],
  name_prefix: '',
  link_args: ['-s', for_old_loaders],
  override_options: ['b_sanitize=none'],
)

guest_files = files(
  '__init__.py',
  'agent.py',
  'boot.py',
  'channel.py',
  'checkpoint.py',
  'command.py',
  'contexts.py',
  'display.py',
  'errors.py',
  'folders.py',
  'fonts.py',
  'host.py',
  'imports.py',
  'ipython.py',
  'ipython_imports.py',
  'last_value.py',
  'preload.py',
  'program.py',
  'rlimits.py',
  'seeds.py',
  'session.py',
  'snippet_source.py',
  'stdio.py',
  'structured.py',
  'template.py',
  'user_site.py',
  'values.py',
  'viewers.py',
)

subdir('grading')
subdir('notebook')
subdir('service')
subdir('warm')
subdir('wasm')

compilers = []
foreach interpreter : get_option('bytecode_pythons')
  compilers += '--python=' + interpreter
endforeach

sources += custom_target(
  'embedded',
  input: [guest_files, grading_files, notebook_files, service_files, warm_files, wasm_files, native_helper, landlock_preload, gvisor_statx],
  output: 'embedded.c',
  command: [python, files('embed.py'), compilers, '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
