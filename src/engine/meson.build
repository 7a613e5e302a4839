sources += files(
  'backend.c',
  'job.c',
  'request.c',
  'sandbox.c',
  'supervisor.c',
)
