sources += files(
  'broker.c',
  'broker_calls.c',
  'calls.c',
  'driver.c',
  'enter.c',
  'factory.c',
  'folders.c',
  'rules.c',
  'start.c',
  'tier.c',
)
