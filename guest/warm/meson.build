warm_files = files(
  '__init__.py',
  'checks.py',
  'extensions.py',
  'graph.py',
  'leading_imports.py',
  'libraries.py',
  'recorder.py',
  'reveal.py',
  'side_effects.py',
)
