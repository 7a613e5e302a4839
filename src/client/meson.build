client_sources += files(
  'client.c',
  'connection.c',
  'handles.c',
  'launch.c',
  'result.c',
  'result_json.c',
)
library_source = files('library.c')
