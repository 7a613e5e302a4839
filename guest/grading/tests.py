"""The tests' side of a pair. It decides what to believe of the solution, whose every message is hostile."""

import _operator
import builtins
import sys

from . import access, copies, peer, proxies, solution
from .link import Link, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# The exceptions of these would skip a test or end the suite.
_RUNNERS = ("unittest", "bdb", "doctest")
_LIBRARIES = ("numpy", "pandas", "scipy")
# From any other call, StopIteration would quietly end the tests' own loop, as in `all(map(check, cases))`.
_ITERATOR_METHODS = ("__next__", "next", "send", "throw")
_REPLACEABLE = (
    (sys, "stdout"),
    (sys, "stderr"),
    (sys, "stdin"),
    (builtins, "print"),
    (builtins, "input"),
    (builtins, "open"),
)
_NUMERIC = proxies.BINARY | proxies.UNARY
# Comparisons that are spelt as methods. `assertSetEqual` uses the first.
_COMPARING_METHODS = (
    "difference",
    "symmetric_difference",
    "issubset",
    "issuperset",
    "startswith",
    "endswith",
)
_WITH_AN_OPERAND = frozenset((*proxies.COMPARISONS, *proxies.BINARY, "__contains__", *_COMPARING_METHODS))
# What the solution may give as an object's contents. A number would let it choose one for each comparison.
_CONTENTS = ("list", "dict", "set", "frozenset", "bytearray", "collections.deque")
_ASK_THE_SOLUTION = object()


class SolutionEnded(BaseException):
    """It is no Exception, so that `assertRaises(Exception)` does not take it for the solution's answer."""


def _may_be_raised(error: object) -> bool:
    if not isinstance(error, (Exception, SystemExit)) or isinstance(
        error, (KeyboardInterrupt, GeneratorExit)
    ):
        return False
    real = [each for each in type(error).__mro__ if not isinstance(each, proxies.Mirror)]
    return not any(each.__module__.partition(".")[0] in (*_RUNNERS, "_pytest", "pytest") for each in real)


def _stream_user(stream: "Any") -> "Callable[..., Any]":
    methods = ("write", "read", "readline")
    return lambda method, argument: getattr(stream, methods[methods.index(method)])(argument)


class TestsLink(Link):
    def __init__(self) -> None:
        super().__init__(0)
        self.failure: str | None = None  # once it is set, no test passes any more
        self.last_returned: tuple[object] | None = None
        self.places: dict[int, str] = {}  # where in the solution each exception was raised
        self.named_classes: set[int] = set()
        self._differences: set[int] = set()
        self._originals = self._replaced = self._replaceable()

    def public_name(self, thing: "Any") -> "tuple[str, str] | None":
        """A library's function or class runs in the solution's sandbox, so `open` or `eval` is harmless."""
        module: object
        if type(thing) is type(sys):
            module, name = thing.__name__, ""
        elif isinstance(thing, (type, proxies.FunctionType, type(len), type(str.upper))):
            module = getattr(getattr(thing, "__objclass__", thing), "__module__", None)
            name = thing.__qualname__
        else:
            return None
        if type(module) is not str or module not in sys.modules or access.is_in_workspace(module):
            return None
        if module.partition(".")[0] not in (*sys.stdlib_module_names, *_LIBRARIES):
            return None
        try:
            return (module, name) if solution.find_by_name(module, name) is thing else None
        except AttributeError:
            return None

    def find_public(self, module: str, name: str) -> object:
        if not solution.is_public(module, name):
            raise TypeError("a class is not one that may be named")
        return solution.find_by_name(module, name)

    def find_exception_class(self, module: str, name: str) -> "type | None":
        library, loaded = module.partition(".")[0], sys.modules.get(module)
        is_trusted = library in sys.stdlib_module_names or library in _LIBRARIES
        if type(loaded) is not type(sys) or library in _RUNNERS or module == "__main__":
            return None
        kind = vars(loaded).get(name) if is_trusted or access.is_in_workspace(module) else None
        is_exception = isinstance(kind, type) and issubclass(kind, Exception)
        return kind if is_exception and kind.__module__ == module else None

    def passed_back(self, kind: type) -> type:
        return kind if access.may_be_passed_back(kind) else type(kind.__name__, (), {})

    def give_up(self, error: BaseException) -> "NoReturn":
        if isinstance(error, peer.PeerError) and text_of(error) == "it has ended":
            self.failure = "the solution has ended"
        else:
            self.failure = (
                f"a value cannot be passed between the solution and its tests: {text_of(error)[:200]}"
            )
        raise SolutionEnded(self.failure) from None

    def perform(self, operation: str, *arguments: "Any") -> object:
        if id(arguments[0]) not in self.exported or not access.is_allowed(operation, *arguments):
            raise AttributeError("the solution may not do that with an object of the tests'")
        return super().perform(operation, *arguments)

    def _do_parameters(self, function: "Any") -> "Any":
        """A default may be the expected answer, as in `lambda got, want=want: ...`."""
        return [(name, kind, default and (...,)) for name, kind, default in super()._do_parameters(function)]

    def converse(self, body: "tuple[Any, ...] | None") -> "list[Any]":
        if self.failure:
            raise SolutionEnded(self.failure)
        return super().converse(body)

    def request(self, *body: object) -> "Any":
        if any(map(_operator.is_not, now := self._replaceable(), self._replaced)):
            self._replaced = now
            super().request("redirect", self._stand_ins(now))
        return super().request(*body)

    def _replaceable(self) -> "list[object]":
        return [getattr(owner, name, None) for owner, name in _REPLACEABLE]

    def _stand_ins(self, now: "list[object]") -> object:
        """A replacement for `open` that is no mock might open the tests' own files."""
        return tuple(
            (name, _stream_user(thing) if owner is sys else thing)
            for (owner, name), thing, original in zip(_REPLACEABLE, now, self._originals, strict=True)
            if thing is not original and (name != "open" or access.is_mock(thing))
        )

    def raise_remote(self, error: "Any", where: object, request: "tuple[Any, ...]") -> "NoReturn":
        may_stop = request[0] == "invoke" and request[2] in _ITERATOR_METHODS
        if not _may_be_raised(error) or (isinstance(error, StopIteration) and not may_stop):
            error = RuntimeError(f"the solution raised {type(error).__name__}")
        self.places[id(error)] = where[:200] if type(where) is str else ""
        self.kept.append(error)
        raise error

    def read(self, target: object, name: str, owner: "type | None" = None) -> "Any":
        """A comparing method goes through `invoke`, even if the solution's class did not declare it."""
        found = super().read(target, name, owner)
        is_comparing = name in _COMPARING_METHODS and callable(found) and id(target) not in self.named_classes
        return proxies.Method(target, name, owner) if is_comparing else found

    def invoke(
        self, target: object, name: str, args: "tuple[Any, ...]", kwargs: "dict[str, Any]", owner: object
    ) -> "Any":
        if name in ("__exit__", "__aexit__") and not _may_be_swallowed(args[1]):
            answer = super().invoke(target, name, args, kwargs, owner)
            return None if name == "__exit__" else _ignore_result(answer)
        has_plain_operand = bool(args) and id(args[0]) not in self.remote
        if has_plain_operand and name in _WITH_AN_OPERAND:
            answer = self._decide_here(target, name, args[0])
            if answer is not _ASK_THE_SOLUTION:
                return answer
        answer = super().invoke(target, name, args, kwargs, owner)
        is_difference = id(target) in self._differences and name in _NUMERIC
        if has_plain_operand and name in proxies.BINARY:
            is_difference |= name in ("__sub__", "__rsub__", "__isub__") or not self._is_named(target)
        if is_difference and answer is not NotImplemented:
            self._note_difference(answer)
        if name not in proxies.SPECIAL or name == "__call__":
            self.last_returned = (answer,)
        return answer

    def _is_named(self, target: object) -> bool:
        """Whether the tests asked for its class by name, and so mean to test that class's own operators."""
        return any(id(kind) in self.named_classes for kind in type(target).__mro__)

    def _decide_here(self, target: "Any", name: str, operand: object) -> object:
        """The operand may be the expected answer, so the solution neither sees it nor judges it."""
        is_comparison = name in proxies.COMPARISONS
        is_own_operator = self._is_named(target) and not is_comparison and not name.endswith("sub__")
        if is_own_operator or name in proxies.IN_PLACE:
            return _ASK_THE_SOLUTION
        if base := proxies.value_base(type(target)):
            return _apply(base, name, target, operand)
        if operand is not None or name == "__contains__":
            for plain in self.request("plain", target):
                if type(plain) is str or copies.name_of(plain) in _CONTENTS:
                    return _apply(type(plain), name, plain, operand)
        if name == "__contains__":
            return any(item is operand or item == operand for item in target)
        if name in _COMPARING_METHODS:
            raise TypeError(f"the solution's object may not decide {name}() for a plain value")
        return NotImplemented if is_comparison else _ASK_THE_SOLUTION

    def _note_difference(self, answer: object) -> None:
        """`abs(answer - expected) < 1e-6` is a comparison too, so such a result may never become a number."""
        if id(answer) not in self.remote or proxies.value_base(type(answer)):
            raise TypeError("the solution's object may not decide how far it is from a plain value")
        self._differences.add(id(answer))


def _apply(kind: type, name: str, value: object, operand: object) -> object:
    """NotImplemented is true, so it is the answer only for an operator, where Python looks for it."""
    if not hasattr(kind, name) and (name in proxies.COMPARISONS or name in proxies.BINARY):
        return NotImplemented
    return getattr(kind, name)(value, operand)


def _may_be_swallowed(error: object) -> bool:
    """The solution's context manager may not hide a failed assertion in the `with` block."""
    return error is None or (_may_be_raised(error) and not isinstance(error, AssertionError))


async def _ignore_result(awaitable: "Any") -> None:
    await awaitable
