sources += files(
  'checkpoints.c',
  'choose_tier.c',
  'job.c',
  'limit_values.c',
  'main.c',
  'open.c',
  'pair.c',
  'proxy_link.c',
  'sandbox.c',
  'spawner_link.c',
  'totals.c',
)
