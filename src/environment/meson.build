sources += files(
  'environment.c',
  'folders.c',
  'image.c',
  'interpreter.c',
  'mounts.c',
  'proxy_port.c',
  'python.c',
  'rootfs.c',
  'scripts.c',
  'sizes.c',
  'system.c',
)
