"""Calls across a pair. The two sides take turns, and either may call back while it serves a call.

A message is the JSON [body, new, contents, forgotten]. Its body is ["return", value], ["raise", error, where]
or [operation, argument...]. `new` numbers and describes the classes, objects and containers that cross for
the first time. `contents` has the items of containers that are new or changed; shared.py explains that, and
`forgotten`.

A value is a JSON scalar, or a list that starts with a tag:

    ["c", number]           a shared container
    ["i", type, part...]    a copy of an immutable value
    ["r", number]           an object or class of either side's
    ["n", module, name]     something that the receiver has too, such as ValueError
    ["a", value]            a coroutine
"""

import _json
import _thread
import builtins

from . import copies, peer, proxies
from .shared import Entry, SharedContainers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_SCALARS = frozenset((type(None), bool, str, float))
_PLAIN_INT_LIMIT = 1 << 2000  # fewer digits than any limit that Python may put on int()
_MESSAGE_MAX_CHARS = 100_000


class _Settings:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


_settings: "Any" = _Settings
_scan = _json.make_scanner(_settings)
_make_encoder: "Any" = _json.make_encoder
_write = _make_encoder(None, None, _json.encode_basestring_ascii, None, ":", ",", False, False, True)


def text_of(error: BaseException) -> str:
    try:
        return str.__getitem__(str(error), slice(_MESSAGE_MAX_CHARS))  # never a subclass
    except BaseException:  # the other side's code may have run
        return ""


def find_member(kind: type, name: str, start: "type | None" = None) -> "Any":
    """As Python looks for a special method. With `start`, the search begins at that class."""
    for each in kind.__mro__[kind.__mro__.index(start or kind) :]:
        if name in vars(each):
            return vars(each)[name]
    raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")


def _bind(target: object, name: str, start: "type | None") -> "Any":
    member = find_member(type(target), name, start)
    bind = getattr(type(member), "__get__", None)
    return bind(member, target, type(target)) if bind else member


class Link:
    """A side's own class says which things it sends by name, and what it believes and allows."""

    def __init__(self, first_number: int) -> None:
        proxies.link = self
        self._last_number = first_number  # one side's numbers are even, and the other's odd
        self._lock = _thread.RLock()
        self._depth = 0  # the calls under way, in both directions
        self._shared = SharedContainers()
        self._new: list[Any] = []
        self._unsent: list[Entry] = []
        self._decoding = 0
        self._to_forget: list[int] = []
        self._loop: Any = None
        # Whatever has crossed by reference is kept, so the ids in these stay valid.
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._described: dict[int, int] = {}
        self.exported: set[int] = set()
        self.remote: set[int] = set()
        self.local_subclasses: set[int] = set()
        self.messages: dict[int, str] = {}
        self.kept: list[object] = []
        for number, (kind, mirror) in _USUAL_CLASSES.items():
            self._described[id(kind)] = number
            self._keep(number, mirror, self.remote)

    def public_name(self, thing: "Any") -> "tuple[str, str] | None":
        """The module and name of something that the other side can find for itself."""
        raise NotImplementedError

    def find_public(self, module: str, name: str) -> object:
        raise NotImplementedError

    def find_exception_class(self, module: str, name: str) -> "type | None":
        """This side's own copy of a library's exception class, to use in place of a mirror."""
        return None

    def passed_back(self, kind: type) -> type:
        """What arrives when the other side passes back one of this side's classes."""
        return kind

    def give_up(self, error: BaseException) -> "NoReturn":
        """No further message can be exchanged."""
        raise NotImplementedError

    def raise_remote(self, error: "Any", where: object, request: "tuple[Any, ...]") -> "NoReturn":
        raise error

    def locate(self, error: BaseException) -> str:
        return ""

    def read(self, target: object, name: str, owner: "type | None" = None) -> "Any":
        return self.request("getattr", target, name, owner)

    def invoke(
        self, target: object, name: str, args: "tuple[Any, ...]", kwargs: "dict[str, Any]", owner: object
    ) -> "Any":
        if name in ("__exit__", "__aexit__"):
            args = (*args[:2], None)
        return self.request("invoke", target, name, args, tuple(kwargs.items()), owner)

    async def awaitable(self, target: object) -> "Any":
        return self.request("await", target)

    def adopt(self, twin: type, subclass: type) -> None:
        """From now on, `subclass` stands for the other side's class in place of the mirror `twin`."""
        self._keep(self._numbers[id(twin)], subclass, self.remote)
        self.local_subclasses.add(id(subclass))
        self.kept.append(twin)

    # Calls

    def request(self, *body: object) -> "Any":
        with self._lock:
            self._depth += 1
            try:
                answer = self.converse(body)
            finally:
                self._depth -= 1
        if answer[0] == "raise":
            self.raise_remote(answer[1], answer[2], body)
        return answer[1]

    def converse(self, body: "tuple[Any, ...] | None") -> "list[Any]":
        """Send the body, and serve the other side's calls until it answers. None starts the other side."""
        is_request = True
        while True:
            with self._lock:
                try:
                    text = "" if body is None else self._encode_message(body, is_request)
                    del body
                    received = self._decode_message(peer.exchange(text))
                    if len(received) == {"return": 2, "raise": 3}.get(received[0]):
                        return received
                except Exception as error:
                    self.give_up(error)
                self._depth += 1
            body, is_request = self._serve(received), False
            del received
            with self._lock:
                self._depth -= 1

    def _serve(self, request: "list[Any]") -> "tuple[Any, ...]":
        try:
            return "return", self.perform(*request)
        except BaseException as error:
            return "raise", error, self.locate(error)

    def perform(self, operation: str, *arguments: "Any") -> object:
        return getattr(self, f"_do_{operation}")(*arguments)

    def _do_getattr(self, target: object, name: str, owner: "type | None" = None) -> object:
        return _bind(target, name, owner) if owner else getattr(target, name)

    _do_setattr, _do_delattr = staticmethod(setattr), staticmethod(delattr)

    def _do_invoke(
        self, target: object, name: str, args: "Any", kwargs: "Any", owner: "type | None"
    ) -> object:
        method = _bind(target, name, owner) if owner or name in proxies.SPECIAL else getattr(target, name)
        return method(*args, **dict(kwargs))

    def _do_copy(self, target: object, is_deep: bool) -> object:
        import copy

        return copy.deepcopy(target) if is_deep else copy.copy(target)

    def _do_parameters(self, function: "Any") -> "Any":
        import inspect

        return [
            (each.name, int(each.kind), () if each.default is each.empty else (each.default,))
            for each in inspect.signature(function).parameters.values()
        ]

    def _do_await(self, target: "Any") -> object:
        import asyncio

        async def wait() -> object:
            return await target

        # A loop that is running here is blocked in the call that led to this one.
        outer = asyncio._get_running_loop()
        self._loop = self._loop or asyncio.new_event_loop()
        loop = asyncio.new_event_loop() if self._loop.is_running() else self._loop
        if task := outer and asyncio.current_task():
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(None)
        try:
            return loop.run_until_complete(wait())
        finally:
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    # Sending

    def _encode_message(self, body: "tuple[Any, ...]", is_request: bool) -> str:
        is_outermost = self._depth <= is_request
        forgotten: list[int] = []
        if not self._decoding:
            self._unsent, forgotten = self._shared.review(
                look_at_all=is_outermost, keep_all=not (is_outermost and is_request)
            )
        encoded, contents = self._encode_all(body), []
        for entry in self._unsent:  # it grows meanwhile
            entry.items = entry.kind.items(entry.container)
            contents.append([entry.number, self._encode_all(entry.items)])
        new, self._new, self._unsent = self._new, [], []
        return "".join(_write([encoded, new, contents, forgotten], 0))

    def _encode_all(self, items: "Any") -> "list[Any]":
        limit = _PLAIN_INT_LIMIT
        return [
            item
            if (type(item) is int and -limit < item < limit) or type(item) in _SCALARS
            else self._encode(item)
            for item in items
        ]

    def _encode(self, value: "Any") -> "list[Any]":
        if id(value) in self._numbers:
            return ["r", self._numbers[id(value)]]
        if entry := self._shared.by_id.get(id(value)):
            return ["c", entry.number]
        name = copies.name_of(value)
        if name is None:
            return self._encode_reference(value)
        kind = copies.look_up(name)
        if isinstance(kind, copies.Immutable):
            return ["i", name, *self._encode_all(kind.split(value))]
        entry = self._shared.add(self._next_number(), value, kind)
        self._new.append([entry.number, name, kind.header(value)])
        self._unsent.append(entry)
        return ["c", entry.number]

    def _encode_reference(self, value: "Any") -> "list[Any]":
        kind = type(value)
        if name := self.public_name(value):
            return ["n", *name]
        if issubclass(kind, type):
            return ["r", self._describe(value)]
        if kind.__name__ == "coroutine":
            return ["a", self._encode(_Awaitable(value))]
        if issubclass(kind, BaseException):
            what, parts = "exception", self._encode_all([kind, text_of(value), *_split_exception(value)])
        else:
            base = proxies.value_base(kind)
            copy = self._encode_all(base.__getnewargs__(value)) if base else []
            what, parts = "object", [["r", self._describe(kind)], *copy]
        self._new.append([number := self._export(value), what, parts])
        return ["r", number]

    def _describe(self, kind: type) -> int:
        """A class's number. A class that has a public name needs a mirror all the same, for its instances."""
        if id(kind) in self.remote:
            return self._numbers[id(kind)]
        if id(kind) not in self._described:
            bases = [
                self._encode(base) if issubclass(base, BaseException) else ["r", self._describe(base)]
                for base in kind.__bases__
                if _is_mirrored(base) or issubclass(base, BaseException)
            ]
            number = self._described[id(kind)] = self._export(kind)
            self._objects[number] = self.passed_back(kind)
            self.kept.append(kind)
            if self.public_name(kind):
                del self._numbers[id(kind)]
            self._new.append([number, "class", [proxies.describe(kind, _is_mirrored), *bases]])
        return self._described[id(kind)]

    def _next_number(self) -> int:
        self._last_number += 2
        return self._last_number

    def _export(self, thing: object) -> int:
        self._keep(number := self._next_number(), thing, self.exported)
        return number

    def _keep(self, number: int, thing: "Any", among: "set[int]") -> "Any":
        self._objects[number], self._numbers[id(thing)] = thing, number
        among.add(id(thing))
        return thing

    # Receiving. Whatever fails here ends the link.

    def _decode_message(self, text: str) -> "list[Any]":
        """Filling a set may call the other side for a hash, so other messages can come before this ends."""
        body, new, contents, forgotten = _scan(text, 0)[0]
        self._decoding += 1
        self._to_forget += forgotten
        for number, what, parts in new:
            self._check_unused(number)
            self._create(number, what, parts)
        # The innermost come last, and a pandas table is built from containers that must be full by then.
        for number, items in reversed(contents):
            entry = self._shared.by_number[number]
            entry.kind.fill(entry.container, self._decode_all(items))
            entry.items = entry.kind.items(entry.container)
        decoded = self._decode_all(body)
        self._decoding -= 1
        while self._to_forget and not self._decoding:
            self._shared.forget(self._to_forget.pop())
        return decoded

    def _create(self, number: int, what: str, parts: "list[Any]") -> None:
        if what not in ("class", "object", "exception"):
            container: Any = copies.look_up(what)
            self._shared.add(number, container.make(*parts), container)
            return
        if what == "class" and type(parts[0]) is not dict:  # only JSON's own has nothing but plain names
            raise TypeError("a class's description is not plain data")
        first, *rest = self._decode_all(parts)
        if what == "class" and (known := self.find_exception_class(first["module"], first["name"])):
            self._objects[number] = known
        elif what == "class":
            self._keep(number, proxies.make_mirror(first, [*map(self._check_class, rest)]), self.remote)
        elif what == "object":
            base = proxies.value_base(self._check_class(first)) or object
            self._keep(number, base.__new__(first, *rest), self.remote)
        else:
            error = self._keep(number, _build_exception(self._check_class(first), *rest[1:]), self.remote)
            self.messages[id(error)] = str(rest[0])

    def _check_class(self, kind: "Any") -> "Any":
        if not isinstance(kind, type) or not (id(kind) in self.remote or issubclass(kind, BaseException)):
            raise TypeError("a class is not the sender's")
        return kind

    def _check_unused(self, number: int) -> None:
        if number <= 0 or number % 2 == self._last_number % 2:
            raise ValueError("a number is not the sender's")
        if number in self._objects or number in self._shared.by_number:
            raise ValueError("a number is in use")

    def _decode_all(self, items: "list[Any]") -> "list[Any]":
        return [self._decode(*item) if type(item) is list else item for item in items]

    def _decode(self, tag: str, first: "Any", *rest: "Any") -> "Any":
        if tag == "c":
            return self._shared.by_number[first].container
        if tag == "r":
            return self._objects[first]
        if tag == "i":
            kind: Any = copies.look_up(first)
            return kind.build(*self._decode_all([*rest]))
        if tag == "a":
            return self.awaitable(self._decode(*first))
        if tag == "n":
            return self.find_public(first, *rest)
        raise ValueError("a tag is unknown")


def _split_exception(error: BaseException) -> "list[Any]":
    """Its simple attributes, which a library's `__str__` may need, and then its arguments."""
    attributes = tuple(
        (name, value) for name, value in vars(error).items() if type(value) in _SCALARS or type(value) is int
    )
    arguments: Any = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    return [attributes, *arguments]


def _build_exception(kind: "Any", attributes: "Any", *arguments: object) -> "Any":
    """Only a built-in constructor is called."""
    base: Any = next(each for each in kind.__mro__ if each is vars(builtins).get(each.__name__))
    error = base.__new__(kind, *arguments)
    try:  # noqa: SIM105 - contextlib is not loaded
        base.__init__(error, *arguments)
    except TypeError:
        pass  # a subclass took other arguments than its base does
    if not isinstance(error, proxies.Proxy):
        vars(error).update(
            (name, value)
            for name, value in attributes
            if type(name) is str and not hasattr(kind, name) and name[0] != "_"
        )
    return error


def _is_mirrored(base: type) -> bool:
    return base.__module__ != "builtins"


# Nearly every task passes instances of these, so their mirrors are made once, in the template.
_USUAL_CLASSES = {
    -at: (kind, proxies.make_mirror(proxies.describe(kind, _is_mirrored), []))
    for at, kind in enumerate((proxies.FunctionType, type(builtins)))
}


class _Awaitable:
    def __init__(self, coroutine: "Any") -> None:
        self._coroutine = coroutine

    def __await__(self) -> "Any":
        return self._coroutine.__await__()
