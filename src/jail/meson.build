filter_generator = executable(
  'generate',
  files('filter/generate.c', 'filter/rules.c'),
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

# What a template needs in order to confine a cell.
entering_sources = [
  files('capabilities.c', 'enter.c', 'landlock.c', 'note.c', 'rlimits.c', 'seccomp.c', 'slotted.c'),
  filter_programs,
]
confinement_sources = [entering_sources, base_sources]

sources += entering_sources
sources += files(
  'census.c',
  'cgroup.c',
  'cgroup_find.c',
  'cgroup_scope.c',
  'cgroup_tree.c',
  'cgroup_v2.c',
  'footprint.c',
  'identity.c',
  'init.c',
  'inspect.c',
  'mounts.c',
  'remedy.c',
  'root.c',
  'scratch.c',
  'warden.c',
  'warden_start.c',
)
