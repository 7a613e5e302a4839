client_sources += files(
  'frames.c',
  'record.c',
)
sources += files(
  'packet.c',
  'warm_sets.c',
)
