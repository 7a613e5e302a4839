filter_generator = executable(
  'generate',
  files(
    'filter/broker.c',
    'filter/firecracker.c',
    'filter/generate.c',
    'filter/gvisor.c',
    'filter/init.c',
    'filter/landlock.c',
    'filter/monitor.c',
    'filter/proxy.c',
    'filter/rules.c',
    'filter/sampler.c',
    'filter/server.c',
    'filter/supervisor.c',
  ),
  include_directories: includes,
  dependencies: dependency('libseccomp', version: '>=2.5.3', native: true),
  c_args: ['-D_GNU_SOURCE', '-fno-sanitize=all'],
  link_args: ['-fno-sanitize=all'],
  implicit_include_directories: false, # our seccomp.h is not libseccomp's
  override_options: ['b_sanitize=none', 'warning_level=1'],
  native: true,
)
filter_programs = custom_target(
  'filter_programs',
  output: 'filter_programs.c',
  command: [filter_generator, host_machine.cpu_family()],
  capture: true,
)

# What a template needs in order to confine a guest.
entering_sources = [files('capabilities.c', 'enter.c', 'folders.c', 'landlock.c', 'rlimits.c', 'seccomp.c'), filter_programs]

sources += entering_sources
sources += files('advice.c', 'identity.c', 'mounts.c', 'namespaces.c', 'process.c', 'root.c', 'scratch.c')
sources += files('foreign_files.c', 'overlay.c', 'overlay_mounter.c')
