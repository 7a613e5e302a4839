"""The agent's hook on imports. It also keeps the agent's own modules out of `sys.modules`.

The hook is a C function in place of importlib's `_find_and_load`, so `sys.meta_path` stays as it is, and an
import that is in neither table below runs none of our Python.
"""

import _frozen_importlib
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# By module name. A provider is asked first, and returns None to have the module imported as usual.
providers: "dict[str, Callable[[str], Any]]" = {}
# By module name. An adjuster is given a module that has just been imported as usual.
adjusters: "dict[str, Callable[[Any], None]]" = {}

_PACKAGE = __name__.partition(".")[0]
_LOADED_LATER = ("display", "errors", "host", "preload", "seeds", "session", "template", "values", "warm")
_find_and_load = vars(_frozen_importlib)["_find_and_load"]
_own: "dict[str, ModuleType]" = {}


def install() -> None:
    if _native.hook_imports(vars(_frozen_importlib), sys.modules, providers, adjusters):
        providers.update((f"{_PACKAGE}.{name}", _provide_own) for name in _LOADED_LATER)
        _hide_own()


def _hide_own() -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]:
        _own[name] = sys.modules.pop(name)
        providers[name] = _provide_own


def _provide_own(name: str) -> "ModuleType | None":
    if name in _own:
        return _own[name]
    if _PACKAGE in sys.modules:
        return None  # another of our modules is being imported, and will hide this one too
    sys.modules[_PACKAGE] = _own[_PACKAGE]
    try:
        _find_and_load(name, __import__)
    finally:
        _hide_own()
    return _own[name]
