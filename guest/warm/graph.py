"""The modules of a template, and what importing each one does."""

import sys

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

# A module's state: loaded but not in `sys.modules`; in `sys.modules`; or left to a real import.
HIDDEN, VISIBLE, REAL_IMPORT = 0, 1, 2
ABSENT = object()


class Effect:
    """A change that an import makes outside its own module, such as adding a warnings filter."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: "Callable[..., object]", *arguments: "Any") -> None:
        self.function, self.arguments = function, arguments

    def apply(self) -> None:
        self.function(*self.arguments)


class Module:
    """One recorded module. Once it has had a real import, every module that imports it needs one too."""

    __slots__ = (
        "conditions",
        "is_native",
        "module",
        "name",
        "namespaces",
        "parent",
        "searched",
        "state",
        "steps",
        "variables",
    )

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.state = HIDDEN
        self.is_native = False
        self.module: Any = None
        self.parent: Module | None = None
        # The modules that it imports and the effects that it has, in their order.
        self.steps: tuple[Module | Effect, ...] = ()
        # The top-level names that it looked for on `sys.path`, found or not, and the variables that it read.
        self.searched: tuple[str, ...] = ()
        self.variables: tuple[str, ...] = ()
        # Each must return true for it to be revealed.
        self.conditions: tuple[Callable[[], bool], ...] = ()
        # For its globals and its classes: [the owner, its dictionary, a copy to compare it with].
        self.namespaces: list[list[Any]] = []

    def apply(self) -> None:
        sys.modules[self.name] = self.module
        self.state = VISIBLE


# By name. Those that the interpreter had loaded before are here too, and are VISIBLE from the start.
modules: dict[str, Module] = {}
_replaced: list[object] = []  # kept alive, because freeing them would leave holes in the heap


class Plan:
    """What importing a module would do now, in the order of a real import."""

    __slots__ = ("is_possible", "new", "steps", "used")

    def __init__(self, module: Module) -> None:
        self.steps: list[Module | Effect] = []
        self.new: set[Module] = set()
        self.used: set[Module] = set()  # the visible modules that the new ones import
        self.is_possible = module.state == HIDDEN and self._add(module)

    def _add(self, module: Module) -> bool:
        new, used = self.new, self.used
        # A package is imported before its module, and may import that module itself.
        parent = module.parent
        if parent and parent.state == HIDDEN and parent not in new:
            if not self._add(parent):
                return False
            if module in new:
                return True
        new.add(module)
        for step in module.steps:
            if step in new:
                continue
            if isinstance(step, Effect):
                self.steps.append(step)
            elif step.state == VISIBLE:
                used.add(step)
            elif step.state == REAL_IMPORT or not self._add(step):
                return False
        self.steps.append(module)
        return True


def rebind(owner: "Any", namespace: "dict[Any, Any]", key: "Any", old: object, new: object) -> None:
    """Change one name of a module or class from `old` to `new`, unless the program has changed it."""
    if namespace.get(key, ABSENT) is not old:
        return
    if isinstance(owner, type):  # the interpreter caches a class's attributes
        type.__delattr__(owner, key) if new is ABSENT else type.__setattr__(owner, key, new)
    elif new is ABSENT:
        del namespace[key]
    else:
        namespace[key] = new


def changes(modules: "Iterable[Module]") -> "list[tuple[list[Any], Any, Any, Any]]":
    """Each (entry of `namespaces`, key, old value, new value) that differs from the copy."""
    return [
        (watched, key, watched[2].get(key, ABSENT), watched[1].get(key, ABSENT))
        for watched, key in _native.changed_names([module.namespaces for module in modules])
    ]


def accept(watched: "list[Any]", key: "Any", new: object) -> None:
    """Update the copy, so that `changes` no longer reports this one."""
    if new is ABSENT:
        del watched[2][key]
    else:
        watched[2][key] = new


def compact() -> None:
    """Accept all changes, and reallocate the records together, so that a cell copies few pages."""
    for watched in (each for module in modules.values() for each in module.namespaces):
        watched[2] = watched[1].copy()
    _native.fill_holes()
    for module in modules.values():
        _replaced.append((module.name, module.steps, module.conditions, module.namespaces))
        module.name = module.name.encode().decode()
        module.steps, module.conditions = (*module.steps,), (*module.conditions,)
        module.namespaces = [*module.namespaces]
