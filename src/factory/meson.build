sources += files(
  'factory.c',
  'init.c',
  'sampler.c',
)
