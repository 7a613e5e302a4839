"""Records what an import does to the environment, warnings, loggers, streams, and exit and fork hooks."""

import os
import sys

from .. import _native, atexit
from . import checks, graph, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .recorder import Import

_STREAMS = ("stdin", "stdout", "stderr")
# A message logged above this level concerns only the template, such as how long it took to list the fonts.
_INFO = 20
_filters: "list[Any]" = vars(sys.modules["_warnings"])["filters"]


class Tracker:
    """`current` returns the import that is under way, or None while nothing is to be recorded."""

    def __init__(self, current: "Callable[[], Import | None]") -> None:
        self._current = current
        self._patches: list[tuple[Any, str, Any]] = []
        self._is_removed = False
        self._first_filters = _filters[:]
        self._known_filters = _filters[:]
        self._sentinel_filter = ("ignore", self, Warning, None, 0)
        self._first_environment = dict(os.environ)
        self._environment = vars(os.environ)["_data"].copy()
        self._stream_uses = self._count_stream_uses()
        self._loggers: dict[str, Any] = {}
        self._first_loggers: dict[str, Any] = {}
        self._patch(type(os.environ), "__getitem__", self._get_variable)
        self._patch(type(os.environ), "setdefault", self._set_default_variable)
        self._patch(os, "register_at_fork", self._register_at_fork)
        self.reset()

    def attach(self, name: str, module: "Any") -> None:
        """Called for each module as it is loaded."""
        if name == "atexit":
            self._patch(module, "register", self._register_at_exit)
        elif name == "warnings":
            self._patch(module, "_add_filter", self._add_filter)
            self._patch(module, "_showwarnmsg_impl", self._show_warning)
        elif name == "sysconfig":
            self._patch(module, "get_config_vars", self._get_build_variables)
        elif name == "logging":
            self._loggers = module.Logger.manager.loggerDict
            self._first_loggers = self._loggers.copy()
            self._patch(module.Manager, "getLogger", self._get_logger)
            self._patch(module.Logger, "isEnabledFor", self._is_enabled_for)

    def _patch(self, owner: "Any", name: str, replacement: "Callable[..., Any]") -> None:
        original = getattr(owner, name)

        def wrapper(*args: "Any", **kwargs: "Any") -> "Any":
            # A module may have kept the wrapper, by `from atexit import register`.
            return original(*args, **kwargs) if self._is_removed else replacement(original, *args, **kwargs)

        self._patches.append((owner, name, original))
        setattr(owner, name, wrapper)

    def record_changes(self, at: "Import | None") -> None:
        """Record the changes since the last call as effects of `at`."""
        environment, uses = vars(os.environ)["_data"], self._count_stream_uses()
        if environment != self._environment:
            for _, name in _native.changed_names([[[None, environment, self._environment]]]) if at else ():
                assert at
                value = environment.get(name, graph.ABSENT)
                at.steps.append(graph.Effect(_set_variable, name, value))
                checks.own_variables.add((name, value))
            self._environment = environment.copy()
        for name, now, before in zip(_STREAMS, uses, self._stream_uses, strict=True):
            if at and now > before:
                at.conditions.append(_keeps_stream(name))
        self._stream_uses = self._count_stream_uses()

    def reset(self) -> None:
        """Put the environment and the warnings filters back as they were."""
        for name in os.environ.keys() - self._first_environment.keys():
            del os.environ[name]
        os.environ.update(self._first_environment.items() - os.environ.items())
        _filters[:] = [self._sentinel_filter, *self._first_filters]

    def remove(self) -> None:
        self._is_removed = True
        for owner, name, original in self._patches:
            setattr(owner, name, original)
        _filters[:] = self._first_filters
        self._loggers.clear()
        self._loggers.update(self._first_loggers)
        # The interpreter keeps the last list of filters that it used, which may be a `catch_warnings` copy.
        if warnings := graph.modules.get("warnings"):
            sys.modules["warnings"] = warnings.module
            warnings.module.warn_explicit("", PendingDeprecationWarning, "", 0)
            if warnings.state != graph.VISIBLE:
                del sys.modules["warnings"]

    @staticmethod
    def _count_stream_uses() -> list[int]:
        return [sys.getrefcount(getattr(sys, name)) for name in _STREAMS]

    def _get_variable(self, original: "Any", environment: object, name: str) -> "Any":
        if (at := self._current()) and isinstance(name, str | bytes):
            at.variables.add(os.fsdecode(name))
        return original(environment, name)

    def _set_default_variable(self, original: "Any", environment: object, name: str, value: str) -> "Any":
        """Record the call even if another module set the variable first: a program may not import that."""
        if at := self._current():
            at.steps.append(graph.Effect(original, environment, name, value))
        return original(environment, name, value)

    def _get_build_variables(self, original: "Any", *names: str) -> "Any":
        """The first call imports a module. Record that for every caller, since any may come first."""
        found = original(*names)
        if self._current():
            __import__(sys.modules["sysconfig"]._get_sysconfigdata_name())
        return found

    def _register_at_exit(self, _: object, function: "Any", /, *args: "Any", **kwargs: "Any") -> "Any":
        if at := self._current():
            at.steps.append(graph.Effect(register_at_exit, function, args, kwargs))
        return function

    def _register_at_fork(self, original: "Any", **hooks: "Any") -> None:
        if at := self._current():
            missed_fork = at.module.name not in libraries.NEED_NO_FORK_HOOKS
            at.steps.append(graph.Effect(register_at_fork, original, hooks, missed_fork))

    def _add_filter(self, original: "Any", *item: "Any", append: bool) -> None:
        before = _filters[:]
        original(*item, append=append)
        if _filters == before:  # it went to the copy that `catch_warnings` makes
            return
        _filters[:] = [
            self._sentinel_filter,
            *(each for each in _filters if each is not self._sentinel_filter),
        ]
        self._known_filters.append(item)
        if at := self._current():
            at.steps.append(graph.Effect(lambda: original(*item, append=append)))

    def match(self, _: str) -> bool:
        """This object is the first filter's pattern, so it sees every warning. It never matches one."""
        if at := self._current():
            at.conditions.append(self._hides_warnings)
        return False

    def _hides_warnings(self) -> bool:
        filters = getattr(sys.modules.get("warnings"), "filters", _filters)
        return all(each in filters for each in self._first_filters) and all(
            each[0] == "ignore" or each in self._known_filters for each in filters
        )

    def _show_warning(self, _: object, message: object) -> None:
        if at := self._current():
            at.conditions.append(bool)  # never true: only a real import can show it

    def _get_logger(self, original: "Any", manager: "Any", name: str) -> "Any":
        logger = original(manager, name)
        if (at := self._current()) and self._first_loggers.get(name) is not logger:
            at.steps.append(graph.Effect(_add_logger, logger))
            at.conditions.append(lambda: _is_free_for(logger))
        return logger

    def _is_enabled_for(self, original: "Any", logger: "Any", level: int) -> "Any":
        if (at := self._current()) and (logger, level) not in at.logged:
            at.logged.add((logger, level))
            at.conditions.append(lambda: logger.getEffectiveLevel() > min(level, _INFO))
        return original(logger, level)


def _keeps_stream(name: str) -> "Callable[[], bool]":
    return lambda: getattr(sys, name, None) is getattr(sys, f"__{name}__", None)


def _set_variable(name: bytes, value: "Any") -> None:
    if value is graph.ABSENT:
        os.environb.pop(name, None)
    else:
        os.environb[name] = value


def register_at_exit(function: "Any", args: "Any", kwargs: "Any") -> None:
    atexit.register(function, *args, **kwargs)


def register_at_fork(register: "Any", hooks: "dict[str, Any]", missed_fork: bool) -> None:
    """Register a module's fork hooks, and run them now for the fork that made this cell."""
    register(**hooks)
    for moment in ("before", "after_in_child") if missed_fork else ():
        if hooks.get(moment):
            hooks[moment]()


def _is_free_for(logger: "Any") -> bool:
    """False if the program has made a logger of that name. A `PlaceHolder` entry does not count."""
    there = logger.manager.loggerDict.get(logger.name, logger)
    return there is logger or hasattr(there, "loggerMap")


def _add_logger(logger: "Any") -> None:
    manager = logger.manager
    there = manager.loggerDict.get(logger.name)
    if there is not logger:
        manager.loggerDict[logger.name] = logger
        if there is not None:
            manager._fixupChildren(there, logger)
        manager._fixupParents(logger)
        logger._cache.clear()
