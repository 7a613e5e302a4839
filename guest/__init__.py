"""hutch's agent inside a guest, where it is the package `_hutch`.

The guest owns all of this, so none of it is a defence. Until a program needs more, it imports only what
every interpreter has loaded at start-up: that keeps cells small, and leaves a program's own json.py alone.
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
