sources += files(
  'bundle.c',
  'driver.c',
  'enter.c',
  'factory.c',
  'kernel_memory.c',
  'launcher.c',
  'limiter.c',
  'memory.c',
  'mounts.c',
  'runsc.c',
)
