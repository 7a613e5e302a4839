sources += files(
  'cgroup.c',
  'cgroup_find.c',
  'cgroup_limiter.c',
  'cgroup_scope.c',
  'cgroup_session.c',
  'cgroup_tree.c',
  'cgroup_v2.c',
  'children.c',
  'sampler.c',
)
