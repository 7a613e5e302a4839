"""Imports modules in a template, records what each import did, and hides them again.

Each name on the list is imported with all the others hidden, as it would be in a new interpreter.
"""

import _frozen_importlib
import _imp
import sys

from .. import gc
from . import checks, graph, libraries, side_effects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, TypeVar

    _T = TypeVar("_T")

_HEAP_TYPE = 1 << 9
_BATCH = 128
_bootstrap = vars(_frozen_importlib)


class Import:
    """An import that is under way."""

    def __init__(self, module: graph.Module) -> None:
        self.module = module
        self.subpackage = _subpackage(module.name)
        self.steps: list[graph.Module | graph.Effect] = []
        self.conditions: list[Callable[[], bool]] = []
        self.searched: set[str] = set()
        self.variables: set[str] = set()
        self.logged: set[object] = set()

    def absorb(self, failed: "Import") -> None:
        """Count what a failed import did as part of this one, which tried it."""
        self.steps += [step for step in failed.steps if step is not failed.module]
        self.conditions += failed.conditions
        self.searched |= failed.searched
        self.variables |= failed.variables


class Recorder:
    def __init__(self) -> None:
        self._stack: list[Import] = []
        self._is_paused = False
        self._side_effects = side_effects.Tracker(self._current)
        self._original = {name: _bootstrap[name] for name in _HOOKED}
        self._records = _in_batches(graph.Module)
        self._blank_modules = _in_batches(lambda: type(sys).__new__(type(sys)))
        self._watched_ids: set[int] = set()
        self._visible: list[graph.Module] = []  # made visible by the import of the current name
        # Each change to another module's namespace, the module that made it, and the module changed.
        self._rebound: list[tuple[graph.Effect, graph.Module, graph.Module]] = []
        self._replayed: list[graph.Effect] = []
        # Each watched list, a copy of its first content, and a copy of its latest.
        self._lists: list[tuple[list[Any], list[Any], list[Any]]] = []
        self._added_by: dict[str, graph.Module] = {}  # for entries of `sys.modules` that no import made
        self._first_names = set(sys.modules)
        self._known_names = set(sys.modules)
        self._first: list[graph.Module] = []
        self._with_registries: list[graph.Module] = []

    def record(self, names: list[str]) -> None:
        path = sys.path[:]
        prefixes = (f"{sys.prefix}/", f"{sys.base_prefix}/", "/usr/local/lib/python")
        checks.fixed_path[:] = sys.path[:] = [entry for entry in path if entry.startswith(prefixes)]
        sys.meta_path.insert(0, self)
        _bootstrap.update({name: getattr(self, name) for name in _HOOKED})
        for name, loaded in list(sys.modules.items()):
            if name != "__main__":
                self._first.append(self._finish(self._add_record(name), loaded))
        for name in names:
            self._import_alone(name)
        _bootstrap.update(self._original)
        sys.meta_path.remove(self)
        sys.path[:] = path
        self._side_effects.remove()
        for module in graph.modules.values():
            _mark_as_loading(module.module, False)

    def _import_alone(self, name: str) -> None:
        self._record_changes(None, self._first)
        self._stack.append(Import(graph.Module()))
        try:  # noqa: SIM105 - contextlib is not loaded
            __import__(name)
        except ModuleNotFoundError:
            pass  # not in this build or version
        self._stack.clear()
        self._hide()

    def _current(self) -> Import | None:
        return self._stack[-1] if self._stack and not self._is_paused else None

    def _record_use(self, name: str) -> None:
        module = graph.modules.get(name) or self._added_by.get(name)
        if module and (at := self._current()):
            at.steps.append(module)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if path is None and (at := self._current()):
            at.searched.add(name)

    def _lock_unlock_module(self, name: str) -> None:
        self._record_use(name)
        self._original["_lock_unlock_module"](name)

    def _handle_fromlist(
        self, package: "Any", names: "Iterable[str]", *args: "Any", **kwargs: "Any"
    ) -> "Any":
        result = self._original["_handle_fromlist"](package, names, *args, **kwargs)
        for name in (f"{package.__name__}.{each}" for each in names):
            if name in sys.modules:
                self._record_use(name)
        return result

    def _find_and_load(self, name: str, import_: "Any") -> "Any":
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules and name not in sys.modules:
            self._find_and_load(parent, import_)
        known = graph.modules.get(name)
        if name not in sys.modules and self._current():
            if known is None:
                return self._load(name, import_)
            if known.state == graph.HIDDEN:
                self._replay(known)
        self._record_use(name)
        return self._original["_find_and_load"](name, import_)

    def _new_module(self, name: str) -> "Any":
        module: Any = next(self._blank_modules)
        module.__init__(name)
        return module

    def _add_record(self, name: str) -> graph.Module:
        module = graph.modules[name] = next(self._records)
        module.name, module.state = name, graph.VISIBLE
        self._known_names.add(name)
        return module

    def _load(self, name: str, import_: "Any") -> "Any":
        importer, parent = self._stack[-1], name.rpartition(".")[0]
        # Comparing every namespace at every import would take seconds, so do it only between subpackages.
        is_other_subpackage = _subpackage(name) != importer.subpackage
        if is_other_subpackage:
            self._record_changes(self._first_in_subpackage(), self._first + self._visible)
        else:
            self._record_changes(importer, self._with_registries)
        module = self._add_record(name)
        module.parent = graph.modules.get(parent) or self._added_by.get(parent)
        self._stack.append(at := Import(module))
        self._record_use(parent)
        try:
            loaded = self._original["_find_and_load"](name, import_)
        except BaseException:
            module.state = graph.REAL_IMPORT
            del graph.modules[name]
            self._known_names.discard(name)
            importer.absorb(at)
            raise
        finally:
            self._stack.pop()
        nearby = [*self._with_registries, module.parent] if module.parent else self._with_registries
        self._record_changes(at, self._first + self._visible if is_other_subpackage else nearby)
        if name in libraries.REFRESHERS:
            at.steps.append(graph.Effect(libraries.REFRESHERS[name], loaded))
        if name in libraries.CONDITIONS:
            at.conditions.append(libraries.CONDITIONS[name])
        module.steps, module.conditions = tuple(dict.fromkeys(at.steps)), tuple(dict.fromkeys(at.conditions))
        module.searched, module.variables = tuple(at.searched), tuple(at.variables)
        self._visible.append(self._finish(module, loaded))
        importer.steps.append(module)
        return loaded

    def _first_in_subpackage(self) -> Import:
        index = len(self._stack) - 1
        while index > 0 and self._stack[index - 1].subpackage == self._stack[-1].subpackage:
            index -= 1
        return self._stack[index]

    def _finish(self, module: graph.Module, loaded: "Any") -> graph.Module:
        module.module = loaded
        if not isinstance(loaded, type(sys)):
            return module
        origin = getattr(vars(loaded).get("__spec__"), "origin", None) or ""
        module.is_native = origin == "built-in" or origin.endswith(tuple(_imp.extension_suffixes()))
        _mark_as_loading(loaded, True)
        self._side_effects.attach(module.name, loaded)
        self._watch(module, loaded, vars(loaded))
        if module.name.partition(".")[0] in sys.stdlib_module_names:
            for each in list(vars(loaded).values()):
                if type.__instancecheck__(type, each) and _is_made_in_python(each, module.name):
                    self._watch(module, each, gc.get_referents(vars(each))[0])
        for registry in libraries.REGISTRIES.get(module.name, lambda _: [])(loaded):
            if isinstance(registry, list):
                self._lists.append((registry, registry[:], registry[:]))
            else:
                self._watch(module, None, registry)
                self._with_registries.append(module)
        return module

    def _watch(self, module: graph.Module, owner: object, namespace: "dict[Any, Any]") -> None:
        if id(namespace) not in self._watched_ids:
            self._watched_ids.add(id(namespace))
            module.namespaces.append([owner, namespace, namespace.copy()])

    def _record_changes(self, at: Import | None, modules: list[graph.Module]) -> None:
        """Record the changes since the last call as effects of `at`. If that is None, discard them."""
        self._side_effects.record_changes(at)
        self._record_list_changes(at)
        if at and len(sys.modules) != len(self._known_names) - self._count_unlisted():
            self._record_new_names(at)
        changes = graph.changes(dict.fromkeys(modules))
        targets = (
            {id(watched): module for module in modules for watched in module.namespaces} if changes else {}
        )
        for watched, key, old, new in changes:
            graph.accept(watched, key, new)
            if at:
                effect = graph.Effect(graph.rebind, *watched[:2], key, old, new)
                at.steps.append(effect)
                self._rebound.append((effect, at.module, targets[id(watched)]))

    def _count_unlisted(self) -> int:
        return sum(1 for at in self._stack[1:] if at.module.name not in sys.modules)

    def _record_new_names(self, at: Import) -> None:
        for name in [name for name in sys.modules if name not in self._known_names]:
            self._known_names.add(name)
            self._added_by.setdefault(name, at.module)
            if sys.modules[name] is not sys.modules["__main__"]:
                at.steps.append(graph.Effect(_add_module, name, sys.modules[name]))

    def _record_list_changes(self, at: Import | None) -> None:
        for registry, _, seen in self._lists:
            for index, item in enumerate(registry) if at and len(registry) != len(seen) else ():
                assert at
                if not any(item is each for each in seen):
                    is_first = seen and index <= 1 < len(registry) - 1
                    at.steps.append(graph.Effect(registry.insert, 0 if is_first else sys.maxsize, item))
                    checks.own_finders.append(item)
            seen[:] = registry

    def _replay(self, module: graph.Module) -> None:
        self._record_changes(self._first_in_subpackage(), self._first + self._visible)
        plan = graph.Plan(module)
        if not plan.is_possible:
            raise RuntimeError(f"{module.name} imports a module that failed to load")
        self._is_paused = True
        for step in plan.steps:
            if isinstance(step, graph.Module):
                self._visible.append(step)
            elif step.function is graph.rebind:
                self._replayed.append(step)
            elif step.function in (side_effects.register_at_exit, side_effects.register_at_fork):
                continue
            step.apply()
        self._known_names.update(sys.modules)
        self._is_paused = False
        self._record_changes(None, self._first + self._visible)

    def _hide(self) -> None:
        for name in sys.modules.keys() - self._first_names:
            del sys.modules[name]
        self._known_names = set(self._first_names)
        for module in self._visible:
            module.state = graph.HIDDEN
        for effect in reversed(self._replayed + self._changes_to_undo()):
            owner, namespace, key, old, new = effect.arguments
            checks.own_values[id(namespace), id(new)] = new
            graph.rebind(owner, namespace, key, new, old)
        for registry, first, _ in self._lists:
            registry[:] = first
        self._side_effects.reset()
        self._record_changes(None, self._visible)
        self._visible, self._rebound, self._replayed = [], [], []

    def _changes_to_undo(self) -> list[graph.Effect]:
        """Returns the changes to undo. One can stay if its target always imports the module that made it."""
        targets = {target for _, _, target in self._rebound}
        brings = {target: graph.Plan(target).new for target in targets}
        kept = {effect for effect, maker, target in self._rebound if maker in brings[target]}
        for maker in {maker for effect, maker, _ in self._rebound if effect in kept}:
            maker.steps = tuple(step for step in maker.steps if step not in kept)
        return [effect for effect, _, _ in self._rebound if effect not in kept]


_HOOKED = ("_find_and_load", "_lock_unlock_module", "_handle_fromlist", "_new_module")


def _subpackage(name: str) -> list[str]:
    return name.split(".")[:2]


def _in_batches(make: "Callable[[], _T]") -> "Iterator[_T]":
    """Objects made together are adjacent in memory, so a cell copies few pages to reveal them."""
    while True:
        yield from [make() for _ in range(_BATCH)]


def _mark_as_loading(module: object, is_loading: bool) -> None:
    """Lets the recorder see repeat imports: CPython calls importlib for those only while they are loading."""
    spec = vars(module).get("__spec__") if isinstance(module, type(sys)) else None
    if isinstance(spec, _frozen_importlib.ModuleSpec):
        vars(spec)["_initializing"] = is_loading


def _is_made_in_python(kind: type, module_name: str) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE) and vars(kind).get("__module__") == module_name


def _add_module(name: str, module: "Any") -> None:
    sys.modules.setdefault(name, module)
