base_sources = files(
  'buffer.c',
  'error.c',
  'fds.c',
  'files.c',
  'process.c',
  'strings.c',
)
client_sources += base_sources
sources += files('install.c', 'queue.c', 'watch.c')
