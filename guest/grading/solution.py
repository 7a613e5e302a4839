"""The solution's side of a pair: load it as a module, and serve the tests' calls until they end."""

import builtins
import io
import os
import sys

from .. import _native, channel, folders, host, program
from .link import Link, find_member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from ..program import Program, Steps

# The classes that the tests' side accepts by name, besides the built-in exceptions.
PUBLIC_CLASSES = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set str tuple",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
}


def is_public(module: object, name: str) -> bool:
    if module == "builtins" and isinstance(kind := vars(builtins).get(name), type):
        return issubclass(kind, BaseException) or name in PUBLIC_CLASSES["builtins"].split()
    return type(module) is str and name in PUBLIC_CLASSES.get(module, "").split()


def find_by_name(module: str, name: str) -> object:
    __import__(module)
    found = sys.modules[module]
    for part in filter(None, name.split(".")):
        found = getattr(found, part)
    return found


class _TestsStream(io.TextIOBase):
    """Stands for a stream that the tests have replaced, to capture the output or to give input."""

    def __init__(self, use: "Callable[..., Any]") -> None:
        self._use = use

    def write(self, text: str) -> int:
        self._use("write", text)
        return len(text)

    def read(self, size: "int | None" = -1) -> "Any":
        return self._use("read", size)

    def readline(self, size: int = -1) -> "Any":  # type: ignore[override]
        return self._use("readline", size)


class _SolutionLink(Link):
    def __init__(self) -> None:
        super().__init__(1)
        self._originals: dict[str, object] = {}

    def public_name(self, thing: "Any") -> "tuple[str, str] | None":
        if not isinstance(thing, type) or not is_public(thing.__module__, thing.__name__):
            return None
        is_genuine = getattr(sys.modules.get(thing.__module__), thing.__name__, None) is thing
        return (thing.__module__, thing.__name__) if is_genuine else None

    find_public = staticmethod(find_by_name)

    def give_up(self, error: BaseException) -> "NoReturn":
        """Usually the tests have ended. A solution that is still in a call has nobody left to answer."""
        if not host.is_reachable():
            raise error
        self._do_redirect(())
        has_failed = str(error) != "it has ended"
        if has_failed:
            sys.stderr.write(
                f"hutch: a value cannot be passed between the solution and its tests: {error!r}\n"
            )
        program.flush_streams()
        _native.exit_fast(int(has_failed))

    def locate(self, error: BaseException) -> str:
        entry, place = error.__traceback__, ""
        while entry:
            path = entry.tb_frame.f_code.co_filename
            if path.startswith(f"{folders.workspace}/"):
                place = f"{os.path.basename(path)}, line {entry.tb_lineno}"
            entry = entry.tb_next
        return place

    def _do_globals(self, module: object, names: "tuple[str, ...]") -> object:
        """For a module, its name goes along, since the tests may import their own."""
        found = [vars(module)[name] for name in names]
        return tuple((each, each.__name__ if type(each) is type(sys) else None) for each in found)

    def _do_member(self, kind: type, name: str) -> object:
        return (find_member(kind, name),)

    def _do_plain(self, target: "Any") -> object:
        """What a subclass or a view of a container holds, as a built-in container."""
        import collections.abc

        kinds: Any = list, dict, set, frozenset, bytearray, collections.deque
        for kind in kinds:
            if isinstance(target, kind):
                return (kind(target),)
        if isinstance(target, (collections.UserList, collections.UserString)):
            return (target.data[:],)
        if isinstance(target, collections.abc.Mapping):
            return (dict(target),)
        return (set(target),) if isinstance(target, collections.abc.Set) else ()

    def _do_subclass(self, name: str, bases: "list[type]", members: "dict[str, Any]") -> type:
        import types

        makers: Any = {"property": property, "staticmethod": staticmethod, "classmethod": classmethod}
        namespace = {
            key: makers[kind](*parts) if kind in makers else parts[0]
            for key, (kind, *parts) in members.items()
        }
        return types.new_class(name, tuple(bases), exec_body=lambda body: body.update(namespace))

    def _do_redirect(self, replaced: "tuple[tuple[str, Any], ...]") -> None:
        for name, original in self._originals.items():
            setattr(sys if name.startswith("std") else builtins, name, original)
        self._originals = {}
        for name, stand_in in replaced:
            owner = sys if name.startswith("std") else builtins
            self._originals[name] = getattr(owner, name)
            setattr(owner, name, _TestsStream(stand_in) if owner is sys else stand_in)


def run(job: "Program", request: channel.Record) -> "Steps[None]":
    module = sys.modules["__main__"]
    name = job.namespace["__name__"] = channel.texts(request, "filename")[0].removesuffix(".py")
    sys.modules.setdefault(name, module)
    error = yield from job.execute(request)
    if error is None:
        hello = "return", (module, tuple(name for name in job.namespace if type(name) is str))
        error = (yield _SolutionLink().converse, (hello,))[1]
    yield from job.fail(error or RuntimeError("the tests answered a call that was never made"), True)
    job.exit_code = job.exit_code or 1
