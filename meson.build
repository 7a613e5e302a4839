project(
  'hutch',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.1',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
fs = import('fs')
python = import('python').find_installation(pure: false)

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
]
includes = include_directories('include', 'src')

# Each folder adds to these: the program's sources, and those that the shared library has too.
sources = []
client_sources = []
subdir('src')
subdir('guest')

core = static_library('core', sources, client_sources, include_directories: includes, dependencies: libraries)
core_dependency = declare_dependency(link_with: core, include_directories: includes, dependencies: libraries)
program = executable('hutch', main_source, dependencies: core_dependency, install: true)

if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  foreach kind, path : {
    'man': 'man/man1/hutch.1',
    'bash': 'bash-completion/completions/hutch.bash',
    'fish': 'fish/vendor_completions.d/hutch.fish',
  }
    custom_target(
      output: fs.name(path),
      command: [program, 'generate', kind],
      capture: true,
      install: true,
      install_dir: get_option('datadir') / fs.parent(path),
    )
  endforeach
endif

if get_option('python_package')
  install_subdir('python/hutch', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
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
