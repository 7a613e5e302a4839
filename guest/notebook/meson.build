notebook_files = files(
  '__init__.py',
  'call.py',
  'magics.py',
  'packages.py',
  'pip.py',
  'requirements.py',
  'shell.py',
  'syntax.py',
  'timing.py',
)
