warm_files = files(
  '__init__.py',
  'checks.py',
  'extensions.py',
  'graph.py',
  'handover.py',
  'libraries.py',
  'prologue.py',
  'recorder.py',
  'spies.py',
)
