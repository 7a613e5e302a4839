"""What the solution may do with an object of the tests'.

From almost any object, attributes lead to the tests' source, their globals or `eval`. So the solution may
call or iterate over what it was handed, and little else, unless its class is one of the tests' own or is
listed here.
"""

import sys

from .. import folders
from . import proxies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ALWAYS = frozenset(
    f"__{name}__"
    for name in ("call", "iter", "next", "aiter", "anext", "len", "bool", "eq", "ne", "hash", "repr", "str")
)
_NAMES_OF_ANYTHING = ("__name__", "__qualname__")
# No public member of these modules' classes leads to code, a frame or a path.
_HARMLESS_MODULES = (
    "_io",
    "io",
    "_random",
    "random",
    "re",
    "queue",
    "_thread",
    "collections",
    "collections.abc",
    "enum",
)
_HARMLESS_BUILTINS = (
    *(int, float, str, bytes, tuple, list, dict, set, frozenset),
    *map(type, ({}.keys(), {}.values(), {}.items(), sys.implementation)),
)
_GENERATOR_METHODS = ("send", "throw", "close", "asend", "athrow", "aclose")
_NEVER = (
    "format",
    "format_map",
    "mro",
    "with_traceback",
)  # str.format follows any attributes that it is given


def is_in_workspace(module: object) -> bool:
    """Whether this names the tests, or a module among the task's files."""
    loaded = sys.modules.get(module) if type(module) is str else None
    path = vars(loaded).get("__file__") if type(loaded) is type(sys) else None
    return type(path) is str and path.startswith(f"{folders.workspace}/")


def is_mock(thing: object) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(type(thing), mock.NonCallableMock)


def _is_open(kind: type) -> bool:
    return (
        is_in_workspace(kind.__module__)
        or kind.__module__ in _HARMLESS_MODULES
        or kind in _HARMLESS_BUILTINS
        or (kind.__module__ == "builtins" and issubclass(kind, BaseException))
    )


def may_be_passed_back(kind: type) -> bool:
    """Once passed back, a class can be stored in an attribute and called. `FileIO` would open any file."""
    return (
        kind.__module__ == "builtins" or is_in_workspace(kind.__module__) or issubclass(kind, BaseException)
    )


def _definer(kind: type, name: str) -> "type | None":
    return next((each for each in kind.__mro__ if name in vars(each)), None)


def _may_read(target: object, name: str) -> bool:
    kind = target if isinstance(target, type) else type(target)
    if name in _NAMES_OF_ANYTHING or (name == "__doc__" and type(target) is proxies.FunctionType):
        return True
    definer = _definer(kind, name)
    if definer is None and target is kind and name not in proxies.SPECIAL:
        definer = _definer(type(kind), name)  # an enum's `_convert_` reads any module's globals
    is_own = is_in_workspace((definer or kind).__module__)
    if name in proxies.SPECIAL:
        return name != "__init__" and (is_mock(target) or _is_open(definer or kind))
    if name.startswith("__") or (name in _NEVER and not (definer and is_own)):
        return False
    if is_mock(target):  # its children, but not the means to configure it or to read its record
        return definer is None and not name.startswith(("_", "assert", "method_calls"))
    if kind.__name__ in ("generator", "async_generator"):
        return name in _GENERATOR_METHODS
    if definer is None and any(each.__module__.startswith(("unittest", "_pytest")) for each in kind.__mro__):
        return False
    if definer is not None and isinstance(target, type) and not is_own:
        return False  # an unbound method would work on any object
    return is_own or (
        _is_open(definer or kind) and (not name.startswith("_") or definer is None or name == "_asdict")
    )


def _may_write(target: object, name: str) -> bool:
    """Only data may change, never behaviour."""
    if isinstance(target, type) or not _may_read(target, name) or name.startswith("__"):
        return False
    return not callable(getattr(type(target), name, None))


def is_allowed(operation: str, target: "Any" = None, name: object = None, *rest: object) -> bool:
    if type(operation) is not str:  # a subclass could equal one operation, and be formatted as another
        return False
    if operation in ("await", "parameters"):
        return True
    if operation == "copy":
        return _is_open(type(target))
    if type(name) is not str:
        return False
    if operation == "invoke" and name == "__call__" and isinstance(target, type):
        # Calling an enum that has no members makes a class, with any methods.
        return is_in_workspace(target.__module__) and bool(getattr(target, "__members__", True))
    if operation == "invoke":
        return rest[2:] == (None,) and (name in _ALWAYS or _may_read(target, name))
    if operation == "getattr":
        return rest in ((), (None,)) and name not in proxies.SPECIAL and _may_read(target, name)
    if is_mock(target) and not all(type(value) in (type(None), bool, int, float, str) for value in rest):
        return False  # it would stand in for a child whose calls the tests check
    return operation in ("setattr", "delattr") and _may_write(target, name)
