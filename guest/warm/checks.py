"""Decides whether revealing a plan's modules gives the same result as really importing them now."""

import os
import sys
from _frozen_importlib_external import PathFinder

from .. import folders
from . import graph, leading_imports, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Replacing these does not count as a patch. `sys.path` and the streams are checked separately.
_REPLACEABLE_IN_SYS = frozenset(("path", "argv", "stdin", "stdout", "stderr", "excepthook", "displayhook"))
# The interpreter and the agent add these by themselves.
_BOOKKEEPING = frozenset(
    ("_", "last_exc", "last_type", "last_value", "last_traceback", "__warningregistry__", "__slotnames__")
)
_PLAIN = (int, float, str, tuple)

# The recorder fills these in: the entries of `sys.path` that cannot change, and what warm modules add to
# the environment, to other modules and to the import system. None of that counts as a program's change.
fixed_path: list[str] = []
own_variables: set[tuple[bytes, bytes]] = set()
own_values: "dict[tuple[int, int], Any]" = {}  # by the ids of the namespace and the value
own_finders: "list[Any]" = []

_environment: dict[bytes, bytes] = vars(os.environ)["_data"]
_first_environment: dict[bytes, bytes] = {}
_first_finders: "list[Any]" = []
_searched: set[str] = set()
_core: list[graph.Module] = []
_first_shadows: "list[set[str] | None]" = []


def save_baseline() -> None:
    _first_environment.update(_environment)
    _first_finders.extend(sys.meta_path + sys.path_hooks)
    _searched.update(name for module in graph.modules.values() for name in module.searched)
    _core.extend(graph.modules[name] for name in libraries.USED_WITHOUT_IMPORT if name in graph.modules)


def accept_own_folders() -> None:
    """A cell's own HOME and TMPDIR are no change of the program's."""
    _first_environment.update((name, _environment[name]) for name in (b"HOME", b"TMPDIR"))


def forget_folders() -> None:
    _first_shadows.clear()


def allow(plan: graph.Plan) -> bool:
    loaded = sys.modules
    for module in plan.new:
        if module.name in loaded or (module.conditions and not all(each() for each in module.conditions)):
            return False
    for module in plan.used:
        if loaded.get(module.name) is not module.module:
            return False
    if _reads_new_variable(plan):
        return False
    if leading_imports.is_all_so_far():
        return not _is_shadowed(plan, _shadows_at_start())
    return not (_has_other_finders() or _is_shadowed(plan, _list_shadows()) or _is_patched(plan))


def _has_other_finders() -> bool:
    finders = sys.meta_path + sys.path_hooks
    return finders != _first_finders and [f for f in finders if f not in own_finders] != _first_finders


def _own_folders() -> list[str]:
    return [entry for entry in sys.path if entry not in fixed_path]


def _list_shadows() -> "set[str] | None":
    """The names in the program's folders that some warm module searched for. None if we cannot tell."""
    if [entry for entry in sys.path if entry in fixed_path] != fixed_path:
        return None
    names = set()
    for folder in _own_folders():
        try:
            names |= {entry.partition(".")[0] for entry in os.listdir(folder or ".")} & _searched
        except FileNotFoundError:
            continue
        except (OSError, TypeError, ValueError):
            return None  # a zip file, or something that only a path hook understands
    return names


def _shadows_at_start() -> "set[str] | None":
    if not _first_shadows:
        _first_shadows.append(_list_shadows())
    return _first_shadows[0]


def _is_shadowed(plan: graph.Plan, names: "set[str] | None") -> bool:
    """Whether a real import would find one of the program's own modules in place of a usual one."""
    if not names:
        return names is None
    wanted = {name for module in plan.new for name in module.searched} & names
    return any(PathFinder.find_spec(name, _own_folders()) for name in wanted)


def _reads_new_variable(plan: graph.Plan) -> bool:
    if _environment == _first_environment:
        return False
    changes = (_environment.items() ^ _first_environment.items()) - own_variables
    names = {os.fsdecode(name) for name, _ in changes}
    is_read_natively = any(name.startswith(libraries.NATIVE_VARIABLES) for name in names)
    return any(
        not names.isdisjoint(module.variables) or (is_read_natively and module.is_native)
        for module in plan.new
    )


def _is_patched(plan: graph.Plan) -> bool:
    """Whether the program has changed a module that the new ones could have read as they loaded."""
    if all(module.is_native for module in plan.new):
        return False
    for watched, key, old, new in graph.changes({*_core, *plan.used}):
        if _matters(watched[0], watched[1], key, old, new):
            return True
        graph.accept(watched, key, new)
    return False


def _matters(owner: object, namespace: object, key: object, old: object, new: object) -> bool:
    if (
        key in _BOOKKEEPING
        or (owner is sys and key in _REPLACEABLE_IN_SYS)
        or (id(namespace), id(new)) in own_values
    ):
        return False
    is_usual_tempdir = (key, new) == ("tempdir", folders.temporary)  # `tempfile` sets it on first use
    if type(owner) is type(sys) and (key in libraries.OWN_GLOBALS or is_usual_tempdir):
        return False
    if old is graph.ABSENT:  # a submodule that was imported, or an attribute that is made on first use
        return not (type(new) is type(sys) or (isinstance(owner, type) and str(key).startswith("__")))
    if old is None or old is False:  # a private cache that has been filled
        return not str(key).startswith("_")
    return not (type(old) is type(new) and type(old) in _PLAIN and old == new)
