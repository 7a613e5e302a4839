sources += files(
  'cell.c',
  'collect.c',
  'container.c',
  'converse.c',
  'nursery.c',
  'pool.c',
  'run.c',
  'session.c',
  'streams.c',
  'watch.c',
  'workspace.c',
)
