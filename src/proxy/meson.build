sources += files(
  'connection.c',
  'dial.c',
  'main.c',
  'proxy.c',
)
