client_sources += files(
  'changes_json.c',
  'client.c',
  'connection.c',
  'handles.c',
  'launch.c',
  'result.c',
  'result_json.c',
  'tools.c',
)
library_source = files('library.c', 'operations.c', 'session.c')
