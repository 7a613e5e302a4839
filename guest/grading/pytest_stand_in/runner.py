"""Marks, collection, and running."""

import asyncio
import collections
import contextlib
import inspect
import itertools
import unittest
from collections.abc import Iterator
from typing import Any

from ..report import Report
from .fixtures import BUILT_IN, Fixture, Provider, Scope, requested_by
from .helpers import ExpectedFailure, Skipped


class _Mark:
    def __init__(self, name: str, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs or {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs or not (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return _Mark(self.name, self.args + args, self.kwargs | kwargs)
        marked: Any = args[0]
        marked.pytestmark = [*_marks_of(marked), self]
        return marked

    def holds(self) -> bool:
        return self.name == "skip" or bool(self.args[0] if self.args else self.kwargs.get("condition", True))


class _Marks:
    def __getattr__(self, name: str) -> _Mark:
        return _Mark(name)


mark = _Marks()


def _as_list(marks: Any) -> list[_Mark]:
    return [marks] if isinstance(marks, _Mark) else list(marks)


def _marks_of(thing: object) -> list[_Mark]:
    return _as_list(getattr(thing, "pytestmark", ()))


class param:
    def __init__(self, *values: object, marks: Any = (), id: str | None = None) -> None:
        self.values, self.marks, self.id = values, _as_list(marks), id


class _Variant:
    """One choice of a test's parameters."""

    def __init__(
        self, label: str, values: dict[str, object], marks: list[_Mark], choices: dict[str, int]
    ) -> None:
        self.label, self.values, self.marks, self.choices = label, values, marks, choices


def _label(value: object, name: str, index: int) -> str:
    return str(value) if value is None or type(value) in (bool, int, float, str) else f"{name}{index}"


def _parametrize(argnames: Any, argvalues: Any, ids: Any = None) -> Iterator[_Variant]:
    is_text = isinstance(argnames, str)
    names = argnames.replace(",", " ").split() if is_text else argnames
    for index, each in enumerate(argvalues):
        row = each if isinstance(each, param) else param(*([each] if is_text and len(names) == 1 else each))
        values = dict(zip(names, row.values, strict=True))
        label = row.id or (ids and not callable(ids) and ids[index])
        label = label or "-".join(_label(value, name, index) for name, value in values.items())
        yield _Variant(label, values, row.marks, {})


def _fixtures_in(namespace: dict[str, Any]) -> dict[str, Fixture]:
    return {each.name: each for each in namespace.values() if type(each) is Fixture}


class _Group:
    """The tests of the module or of one class, with the fixtures and marks that they share."""

    def __init__(self, owner: Any, fixtures: dict[str, Fixture], marks: list[_Mark]) -> None:
        self.owner, self.fixtures, self.marks = owner, fixtures, marks
        self.tests: dict[str, tuple[Any, _Variant]] = {}

    def used_by(self, function: Any) -> list[str]:
        marked = [
            name
            for each in self.marks + _marks_of(function)
            if each.name == "usefixtures"
            for name in each.args
        ]
        names = [
            *(name for name, each in self.fixtures.items() if each.autouse),
            *marked,
            *requested_by(function),
        ]
        for name in names:  # it grows meanwhile
            needed = requested_by(self.fixtures[name].function) if name in self.fixtures else []
            names += [each for each in needed if each not in names]
        return [name for name in dict.fromkeys(names) if name in self.fixtures]

    def add(self, name: str, function: Any) -> None:
        marks = _marks_of(function) + self.marks
        axes = [
            [_Variant(_label(value, used, at), {}, [], {used: at}) for at, value in enumerate(params)]
            for used in self.used_by(function)
            if (params := self.fixtures[used].params) is not None
        ]
        axes += [[*_parametrize(*each.args, **each.kwargs)] for each in marks if each.name == "parametrize"]
        seen: collections.Counter[str] = collections.Counter()
        for parts in itertools.product(*axes):
            label = "-".join(part.label for part in parts)
            variant = _Variant(label, {}, marks[:], {})
            for part in parts:
                variant.values |= part.values
                variant.marks += part.marks
                variant.choices |= part.choices
            self.tests[f"{name}[{label}{f'_{seen[label]}' * bool(seen[label])}]" if parts else name] = (
                function,
                variant,
            )
            seen[label] += 1


def _set_up(stack: contextlib.ExitStack, holder: object, kind: str, argument: object) -> None:
    """Calls `setup_KIND`, and later `teardown_KIND`, each with the argument if it takes one."""

    def call(name: str) -> None:
        if function := getattr(holder, name, None):
            function(*[argument][: len(inspect.signature(function).parameters)])

    call(f"setup_{kind}")
    stack.callback(call, f"teardown_{kind}")


def _call(group: _Group, function: Any, variant: _Variant, scopes: dict[str, Scope], module: object) -> None:
    scope, instance = Scope(), group.owner and group.owner()
    with scope.stack:
        provider = Provider(group.fixtures, {**scopes, "function": scope}, instance, variant.choices)
        provider.given = variant.values
        _set_up(scope.stack, instance or module, "method" if instance else "function", function)
        for name in group.used_by(function):
            provider.get(name)
        bound = getattr(instance, function.__name__) if instance else function
        outcome = bound(**{name: provider.get(name) for name in requested_by(bound)})
        if inspect.iscoroutine(outcome):
            asyncio.run(outcome)


def _run_group(group: _Group, scopes: dict[str, Scope], module: object, report: Report) -> None:
    for name, (function, variant) in group.tests.items():
        held = {
            each.name: each
            for each in variant.marks
            if each.name in ("skip", "skipif", "xfail") and each.holds()
        }
        try:
            if held.keys() - {"xfail"}:
                raise Skipped
            _call(group, function, variant, scopes, module)
        except (Skipped, unittest.SkipTest):
            report.skip(name)
        except BaseException as error:
            allowed = held["xfail"].kwargs.get("raises") or BaseException if held else ExpectedFailure
            report.add(name, None if isinstance(error, allowed) else report.explain(error))
        else:
            is_strict = held and held["xfail"].kwargs.get("strict")
            report.add(name, "it passed, but is marked as an expected failure" if is_strict else None)


def _collect(module: Any, names: list[str]) -> list[_Group]:
    fixtures = BUILT_IN | _fixtures_in(vars(module))
    groups = []
    for name in dict.fromkeys(names):
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            groups.append(group := _Group(None, fixtures, _marks_of(module)))
            group.add(name, thing)
        elif (
            inspect.isclass(thing)
            and not issubclass(thing, unittest.TestCase)
            and thing.__init__ is object.__init__
        ):
            members = {key: value for each in reversed(thing.__mro__) for key, value in vars(each).items()}
            groups.append(
                group := _Group(thing, fixtures | _fixtures_in(members), _marks_of(thing) + _marks_of(module))
            )
            for key in members:
                if key.startswith("test") and inspect.isroutine(function := getattr(thing, key)):
                    group.add(f"{name}::{key}", function)
    return groups


def collect_and_run(module: object, names: list[str], report: Report) -> None:
    groups = _collect(module, names)
    report.expect([name for group in groups for name in group.tests])
    whole = Scope()
    with whole.stack:
        _set_up(whole.stack, module, "module", module)
        for group in groups:
            own = Scope()
            with own.stack:
                _set_up(own.stack, group.owner, "class", group.owner)
                _run_group(group, {"module": whole, "class": own}, module, report)
