"""Fixtures: those that the tests define, and `capsys`, `monkeypatch`, `tmp_path` and `request`."""

import collections
import contextlib
import inspect
import io
import os
import pathlib
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

_Captured = collections.namedtuple("_Captured", "out err")


class Fixture:
    def __init__(self, function: Any, scope: str, params: Any, autouse: bool, name: str | None) -> None:
        self.function, self.scope, self.autouse = function, scope, autouse
        self.params = None if params is None else list(params)
        self.name = name or function.__name__


def fixture(
    function: Any = None,
    *,
    scope: str = "function",
    params: Any = None,
    autouse: bool = False,
    ids: object = None,
    name: str | None = None,
) -> Any:
    def define(function: Any) -> Fixture:
        return Fixture(function, scope, params, autouse, name)

    return define if function is None else define(function)


def requested_by(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if each.name != "self"
    ]
    patches = getattr(function, "patchings", ())  # `@mock.patch` supplies the first arguments
    return names[sum(not each.attribute_name and each.new is mock.DEFAULT for each in patches) :]


class MonkeyPatch:
    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self.undo = self._stack.close

    def setattr(self, target: Any, *rest: Any, raising: bool = True) -> None:
        patch: Any = mock.patch if isinstance(target, str) else mock.patch.object
        self._stack.enter_context(patch(target, *rest, create=not raising))

    def setitem(self, mapping: Any, key: object, value: object) -> None:
        self._stack.enter_context(mock.patch.dict(mapping, {key: value}))

    def setenv(self, name: str, value: object) -> None:
        self.setitem(os.environ, name, str(value))

    def delenv(self, name: str, raising: bool = True) -> None:
        self._stack.enter_context(mock.patch.dict(os.environ))
        if raising or name in os.environ:
            del os.environ[name]


def _monkeypatch() -> Iterator[MonkeyPatch]:
    yield (patches := MonkeyPatch())
    patches.undo()


def _capsys() -> Iterator[object]:
    streams = io.StringIO(), io.StringIO()

    def readouterr() -> _Captured:
        captured = _Captured(*(stream.getvalue() for stream in streams))
        for stream in streams:
            stream.truncate(stream.seek(0))
        return captured

    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        yield types.SimpleNamespace(readouterr=readouterr)


BUILT_IN = {
    "capfd": fixture(_capsys, name="capfd"),
    "capsys": fixture(_capsys, name="capsys"),
    "monkeypatch": fixture(_monkeypatch, name="monkeypatch"),
    "tmp_path": fixture(lambda: pathlib.Path(tempfile.mkdtemp()), name="tmp_path"),
}


class Scope:
    """The fixtures that are set up for a test, a class or the module."""

    def __init__(self) -> None:
        self.values: dict[tuple[Fixture, int | None], object] = {}
        self.stack = contextlib.ExitStack()


class Provider:
    """Sets up one test's fixtures."""

    def __init__(
        self, known: dict[str, Fixture], scopes: dict[str, Scope], instance: object, choices: dict[str, int]
    ) -> None:
        self._known, self._scopes, self._instance, self._choices = known, scopes, instance, choices
        self.given: dict[str, object] = {}

    def get(self, name: str, asker: Fixture | None = None) -> object:
        if name in self.given:
            return self.given[name]
        if name == "request":
            return self._request(asker)
        if name not in self._known:
            raise LookupError(f"there is no fixture {name!r}; if it is pytest's own, add pytest to the image")
        wanted = self._known[name]
        scope, key = self._scope_of(wanted), (wanted, self._choices.get(name))
        if key not in scope.values:
            function = wanted.function
            arguments = {each: self.get(each, wanted) for each in requested_by(function)}
            if "self" in inspect.signature(function).parameters:
                arguments["self"] = self._instance
            if inspect.isgeneratorfunction(function):
                scope.values[key] = next(steps := function(**arguments))
                scope.stack.callback(next, steps, None)
            else:
                scope.values[key] = function(**arguments)
        return scope.values[key]

    def _scope_of(self, wanted: Fixture | None) -> Scope:
        return self._scopes.get(wanted.scope if wanted else "function", self._scopes["module"])

    def _request(self, asker: Fixture | None) -> object:
        request = types.SimpleNamespace(
            addfinalizer=self._scope_of(asker).stack.callback,
            getfixturevalue=self.get,
            instance=self._instance,
            cls=self._instance and type(self._instance),
        )
        if asker and asker.params:
            request.param = asker.params[self._choices[asker.name]]
        return request
