sources += files(
  'container.c',
  'factory.c',
  'spawner.c',
)
