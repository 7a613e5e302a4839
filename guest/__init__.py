"""hutch's agent inside a guest, where it is the package `_hutch`.

The agent receives a job from the supervisor, runs the program, and reports back. It runs in the guest's own
process, where the program can change it, so none of it is a security measure. Start reading at agent.py.

Until a program needs more, the agent imports only what every interpreter has loaded at start-up. That keeps
cells small, and avoids a clash with a program's own files, such as a json.py.
"""

import _imp
import sys
from _frozen_importlib import BuiltinImporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def builtin_module(name: str) -> "Any":
    """A built-in module for the agent's own use. Unlike `import`, this adds nothing to `sys.modules`."""
    if name in sys.modules:
        return sys.modules[name]
    spec: Any = BuiltinImporter.find_spec(name)
    module = _imp.create_builtin(spec)
    _imp.exec_builtin(module)
    return module


if TYPE_CHECKING:
    import atexit as atexit
    import gc as gc
else:
    atexit, gc = builtin_module("atexit"), builtin_module("gc")
