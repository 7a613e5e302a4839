project(
  'hutch',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.1',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

# On other systems only the Python client is installed, which needs no compiler.
has_program = get_option('program') and host_machine.system() == 'linux'
python = import('python').find_installation(pure: not has_program)
if get_option('python_package')
  install_subdir('python/hutch', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
endif
if not has_program
  if not get_option('python_package')
    error('the program needs Linux; for the Python client alone, run `pip install .`')
  endif
  subdir_done()
endif

add_languages('c', native: false)
add_languages('c', native: true)
cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHUTCH_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion',
  '-Wshadow',
  '-Wvla',
  '-Wformat=2',
  '-Wno-missing-field-initializers',
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  language: 'c',
)
if get_option('optimization') not in ['0', 'g'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

# Linked statically where that is possible, so that a wheel needs nothing installed.
libraries = [
  dependency('libevent', static: get_option('static_libraries')),
  dependency('jansson', static: get_option('static_libraries')),
  dependency('threads'),
]

# Debian 12 has llhttp only as C source, in the package node-llhttp.
llhttp = dependency('libllhttp', version: '>=8.1', static: get_option('static_libraries'), required: false)
if not llhttp.found()
  if not fs.exists('/usr/share/llhttp/llhttp.c')
    error('llhttp is missing: install libllhttp-dev, llhttp-devel or, on Debian 12, node-llhttp')
  endif
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp',
      files('/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c'),
      include_directories: llhttp_headers,
      c_args: ['-w'],
    ),
  )
endif
libraries += llhttp

# meson-python installs datadir at the top of the environment, and not in its share/.
share_folder = get_option('python_package') ? get_option('datadir') / 'share' : get_option('datadir')

# Some systems pack relocations by default, and glibc can load those only since 2.36.
# This is for the libraries that guests load.
for_old_loaders = cc.get_supported_link_arguments('-Wl,-z,nopack-relative-relocs')

includes = include_directories('include', 'src')

# Each folder adds to these: the program's sources, and those that the shared library has too.
sources = []
client_sources = []
subdir('src')
subdir('guest')

core = static_library('core', sources, client_sources, include_directories: includes, dependencies: libraries)
core_dependency = declare_dependency(link_with: core, include_directories: includes, dependencies: libraries)
program = executable('hutch', main_source, dependencies: core_dependency, install: true)

manual_writer = meson.can_run_host_binaries() ? [program] : get_option('native_program')
if manual_writer.length() > 0 and get_option('b_sanitize') == 'none'
  foreach kind, path : {
    'man': 'man/man1/hutch.1',
    'bash': 'bash-completion/completions/hutch.bash',
    'fish': 'fish/vendor_completions.d/hutch.fish',
  }
    custom_target(
      output: fs.name(path),
      command: [manual_writer, 'generate', kind],
      capture: true,
      depends: program,
      install: true,
      install_dir: share_folder / fs.parent(path),
    )
  endforeach
endif

if get_option('python_package')
  # The package starts its own copy, since nothing tells it where an installer put the scripts.
  custom_target(
    'supervisor',
    input: program,
    output: '_hutch',
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: python.get_install_dir() / 'hutch',
    install_tag: 'python-runtime',
  )
endif

if get_option('library')
  library = shared_library(
    'hutch',
    library_source,
    client_sources,
    include_directories: includes,
    dependencies: [dependency('threads'), dependency('dl')],
    gnu_symbol_visibility: 'hidden',
    version: '0.1.0',
    install: true,
  )
  install_headers('include/hutch.h')
  import('pkgconfig').generate(library, description: 'Run untrusted Python behind an operating-system boundary')
endif

if get_option('tests')
  subdir('tests')
endif
