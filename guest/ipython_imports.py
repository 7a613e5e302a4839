"""Has a session's imports of `IPython.display` reach ipython.py, which is loaded only then."""

import _frozen_importlib
import sys

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_STOOD_IN_FOR = ("IPython", "IPython.display", "IPython.core", "IPython.core.display")
_ADJUSTED = ("IPython.core.display_functions", "IPython.core.display", "IPython.display")


def install() -> None:
    imports.install_in_python()
    for name in _STOOD_IN_FOR:
        imports.providers[name] = _provide
    for name in _ADJUSTED:
        imports.adjusters[name] = _adjust
        if name in sys.modules:
            _adjust(sys.modules[name])


def _adjust(module: "Any") -> None:
    from . import ipython

    ipython.adjust(module)


def _provide(name: str) -> "Any":
    """The stand-in never enters `sys.modules`: a library that found it there would expect all of IPython."""
    if "IPython" in sys.modules or _is_library(sys._getframe(1)):
        return None
    if vars(_frozen_importlib)["_find_spec"]("IPython", None):
        return None
    from . import ipython

    return ipython.STAND_INS[name]


def _is_library(frame: "FrameType | None") -> bool:
    while frame and str(frame.f_globals.get("__name__")).startswith(
        ("importlib", "_frozen_importlib", "_hutch")
    ):
        # Importlib is loading the parent of a module that has no stand-in, and needs it in `sys.modules`.
        if frame.f_code.co_name == "_find_and_load_unlocked":
            return True
        frame = frame.f_back
    return frame is None or "-packages/" in frame.f_code.co_filename
