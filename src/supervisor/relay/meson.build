sources += files(
  'agent.c',
  'answers.c',
  'kernel.c',
  'relay.c',
  'vm_job.c',
)
