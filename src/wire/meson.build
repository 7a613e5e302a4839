client_sources += files('protocol.c', 'record.c', 'text.c')
sources += files(
  'agent.c',
  'glob.c',
  'guest.c',
  'import_lines.c',
  'json_check.c',
  'link.c',
  'spool.c',
  'tunnel.c',
  'warm_sets.c',
)
