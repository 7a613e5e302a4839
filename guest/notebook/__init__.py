"""What people type in notebooks besides Python: `!command`, `%magic` and `%%magic`.

A session loads this package only after a snippet has failed to parse as Python.

syntax.py        rewrites those lines as calls, each on the line where it was
magics.py        the table of magics, and the small ones
call.py          what a magic is given, and the expansion of `{x}` and `$x`
shell.py         `!command` and `%%bash`
timing.py        `%time` and `%timeit`
pip.py           `%pip`: reads pip's command line
requirements.py  whether a requirement is met already
packages.py      fetches packages from the host, and makes them importable
"""

from . import magics as magics
from . import syntax as syntax
