sources += files(
  'image.c',
  'interpreter.c',
  'mounts.c',
  'python.c',
  'rootfs.c',
  'system.c',
  'view.c',
)
