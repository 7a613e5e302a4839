service_files = files(
  '__init__.py',
  'files.py',
  'loop.py',
  'ports.py',
  'processes.py',
  'start.py',
  'terminals.py',
  'tree.py',
  'watchers.py',
)
