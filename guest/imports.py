"""The agent's hook on imports. It also keeps the agent's own modules out of `sys.modules`.

The hook is a C function that replaces importlib's `_find_and_load`. So `sys.meta_path` stays as it is, and
importing a module that is in neither table below runs none of the agent's Python code.
"""

import _frozen_importlib
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# By module name. A provider returns the module, or None to have it imported as usual.
providers: "dict[str, Callable[[str], Any]]" = {}
# By module name. An adjuster patches a module just after it has been imported as usual.
adjusters: "dict[str, Callable[[Any], None]]" = {}

_PACKAGE = __name__.partition(".")[0]
_LOADED_LATER = (
    "checkpoint",
    "command",
    "contexts",
    "display",
    "errors",
    "fonts",
    "grading",
    "grading.director",
    "grading.interactive",
    "grading.pytest_stand_in",
    "grading.rare_values",
    "grading.with_pytest",
    "grading.with_unittest",
    "host",
    "ipython",
    "notebook",
    "preload",
    "seeds",
    "session",
    "structured",
    "template",
    "user_site",
    "values",
    "warm",
)
_find_and_load = vars(_frozen_importlib)["_find_and_load"]
_own: "dict[str, ModuleType]" = {}


def install() -> None:
    if _native.hook_imports(vars(_frozen_importlib), sys.modules, providers, adjusters):
        providers.update((f"{_PACKAGE}.{name}", _provide_own) for name in _LOADED_LATER)
        _hide_own()


def install_in_python() -> None:
    """For a session under wasm, which has no C hook. A plain run there does without one."""
    if vars(_frozen_importlib)["_find_and_load"] is _find_and_load:
        vars(_frozen_importlib)["_find_and_load"] = _hook


def _hook(name: str, import_: object) -> "Any":
    """As find_and_load() in native/imports.c."""
    is_new = name not in sys.modules
    if is_new and name in providers and (provided := providers[name](name)) is not None:
        return provided
    module = _find_and_load(name, import_)
    if is_new and name in adjusters:
        adjusters[name](module)
    return module


def _hide_own() -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]:
        _own[name] = sys.modules.pop(name)
        providers[name] = _provide_own


def _provide_own(name: str) -> "ModuleType | None":
    if name in _own:
        return _own[name]
    if _PACKAGE in sys.modules:
        return None  # another of our modules is being imported, and will hide this one too
    sys.modules.update(_own)
    try:
        _find_and_load(name, __import__)
    finally:
        _hide_own()
    return _own[name]
