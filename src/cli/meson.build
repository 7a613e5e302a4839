sources += files(
  'doctor.c',
  'flags.c',
  'interactive.c',
  'internal.c',
  'manual.c',
  'probes.c',
  'python.c',
  'run.c',
  'run_files.c',
  'serve.c',
  'verdict.c',
)
main_source = files('main.c')
