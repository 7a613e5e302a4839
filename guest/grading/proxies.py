"""What stands for the other side's objects.

Each of the other side's classes gets a mirror: a real class here, with the same name and bases, whose members
forward to it. An object's proxy is an instance of that mirror, so `isinstance` and `except` work as usual.
The mirror of an exception is an exception. The mirror of a subclass of int, float, str, bytes or tuple is a
subclass too, and its instances hold a copy of the value.

A description of a class may be hostile. It chooses names, but never what is stored under them.
"""

import _collections_abc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link

link: "Link" = None  # type: ignore[assignment]  # a process makes only one, which sets this

FunctionType = type(lambda: None)
MethodType: "Any" = type((lambda: None).__get__(0))


def _dunders(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
COMPARISONS = _dunders("eq ne lt le gt ge")
IN_PLACE = _dunders(" ".join(f"i{name}" for name in _ARITHMETIC.split()))
BINARY = _dunders(_ARITHMETIC) | _dunders(" ".join(f"r{name}" for name in _ARITHMETIC.split())) | IN_PLACE
UNARY = _dunders("neg pos abs invert round trunc floor ceil int float complex index bool len iter")
TEXT = _dunders("repr str format")
SPECIAL = (
    COMPARISONS
    | BINARY
    | UNARY
    | TEXT
    | _dunders("init call hash bytes contains getitem setitem delitem next reversed enter exit")
    | _dunders("await aiter anext aenter aexit")
)
DATA_DUNDERS = _dunders("name qualname doc dict members annotations wrapped version all")
VALUE_BASES: "dict[str, Any]" = {kind.__name__: kind for kind in (int, float, str, bytes, tuple)}
MUTABLE_BASES = (list, dict, set, frozenset, bytearray)
# `isinstance` takes an object's `__class__` at its word, which lets a proxy pass for these.
_APPARENT: "dict[str, type]" = {
    kind.__name__: kind
    for kind in (*MUTABLE_BASES, type(_ for _ in ()), FunctionType, map, filter, zip, enumerate)
}


def is_forwarded(name: str) -> bool:
    return not (name.startswith("__") and name.endswith("__")) or name in DATA_DUNDERS


def _get(target: object, name: str) -> "Any":
    if not is_forwarded(name):
        raise AttributeError(name)
    return link.read(target, name)


class Method:
    """A proxy's bound method. Making one sends no message."""

    def __init__(self, target: object, name: str, owner: "type | None") -> None:
        self.__self__, self.__name__, self._owner = target, name, owner

    def __call__(self, /, *args: object, **kwargs: object) -> "Any":
        return link.invoke(self.__self__, self.__name__, args, kwargs, self._owner)

    def __getattr__(self, name: str) -> "Any":
        return _get(link.request("getattr", self.__self__, self.__name__), name)

    def __eq__(self, other: object) -> bool:
        return type(other) is Method and other.__self__ is self.__self__ and other.__name__ == self.__name__

    def __hash__(self) -> int:
        return hash((id(self.__self__), self.__name__))


class _Member:
    def __init__(self, is_method: bool) -> None:
        self._is_method = is_method
        self.original: tuple[object, ...] = ()  # the other side's member, once it has been replaced

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, target: object, kind: type) -> "Any":
        if target is None:
            if self._name in SPECIAL:
                return lambda target, /, *args, **kwargs: self.__get__(target, kind)(*args, **kwargs)
            return _get(kind if not self._is_method else self._owner, self._name)
        # In a subclass made on this side, `super()` may have led here, so the other side must start here too.
        owner = self._owner if id(type(target)) in link.local_subclasses else None
        if self._is_method:
            return Method(target, self._name, owner)
        return link.read(target, self._name, owner)


class Proxy:
    __slots__ = ()

    __getattr__ = _get

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(self, BaseException) and not is_forwarded(name):
            BaseException.__setattr__(self, name, value)
        else:
            link.request("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        link.request("delattr", self, name)

    def __copy__(self) -> "Any":
        return link.request("copy", self, False)

    def __deepcopy__(self, memo: object) -> "Any":
        return link.request("copy", self, True)

    def __class_getitem__(cls, parameters: object) -> type:
        return cls


class Mirror(type):
    """The metaclass. Calling it directly, as a `class` statement does, makes a subclass on both sides."""

    def __new__(cls, name: str, bases: "tuple[type, ...]", namespace: "dict[str, Any]") -> "Mirror":
        inherited = {
            key: value
            for base in reversed(bases)
            for each in reversed(base.__mro__[:-1])
            if not isinstance(base, Mirror)
            for key, value in vars(each).items()
        }
        members = {
            key: _split_member(value)
            for key, value in {**inherited, **namespace}.items()
            if is_forwarded(key) or key in SPECIAL
            if key != "__dict__"
        }
        # Data lives on the other side, where an instance may hide it with an attribute of its own.
        local = {
            key: value for key, value in namespace.items() if key[:2] == "__" or members[key][0] != "data"
        }
        subclass = type.__new__(cls, name, bases, local)
        mirrors = [base for base in bases if isinstance(base, Mirror)]
        link.adopt(link.request("subclass", name, mirrors, members), subclass)
        return subclass

    def __call__(cls, /, *args: object, **kwargs: object) -> "Any":
        return link.invoke(cls, "__call__", args, kwargs, None)

    __getattr__ = _get

    def __setattr__(cls, name: str, value: object) -> None:
        """To undo a patch, `mock` puts back what it found in the mirror's `__dict__`."""
        member = vars(cls).get(name)
        if type(member) is _Member and not member.original:
            member.original = link.request("member", cls, name)
        link.request("setattr", cls, name, value.original[0] if type(value) is _Member else value)

    def __delattr__(cls, name: str) -> None:
        link.request("delattr", cls, name)


class _EnumMirror(Mirror):
    def __iter__(cls) -> "Any":
        return iter(link.invoke(cls, "__iter__", (), {}, None))

    def __len__(cls) -> "Any":
        return link.invoke(cls, "__len__", (), {}, None)

    def __getitem__(cls, name: object) -> "Any":
        return link.invoke(cls, "__getitem__", (name,), {}, None)

    def __bool__(cls) -> bool:
        return True


def _split_member(value: "Any") -> "tuple[Any, ...]":
    if isinstance(value, property):
        return "property", value.fget, value.fset, value.fdel
    if isinstance(value, (staticmethod, classmethod)):
        return type(value).__name__, value.__func__
    return "function" if isinstance(value, FunctionType) else "data", value


class _DataclassFields:
    """Lets `is_dataclass`, `fields` and `asdict` work."""

    def __init__(self, names: "list[str]") -> None:
        self._names = names

    def __get__(self, target: object, kind: type) -> object:
        dataclasses = __import__("dataclasses")
        # `make_dataclass` would write the names into source code, and run that.
        fields = {name: dataclasses.field() for name in self._names}
        for name, field in fields.items():
            field.name, field._field_type = name, dataclasses._FIELD
        return fields


def value_base(kind: type) -> "Any":
    return next((base for base in VALUE_BASES.values() if issubclass(kind, base)), None)


def describe(kind: type, is_mirrored: "Any") -> "dict[str, Any]":
    """All that `make_mirror` needs, but for the bases. The members of built-in bases count as its own."""
    own = [kind, *(base for base in kind.__mro__[1:-1] if not is_mirrored(base))]
    members = {}
    for each in reversed(own[:1] if issubclass(kind, BaseException) or value_base(kind) else own):
        for name, value in vars(each).items():
            if type(name) is str and (name in SPECIAL or name[:2] != "__"):
                is_method = type(value) is FunctionType or type(value).__name__ == "method_descriptor"
                members[name] = None if value is None and name in SPECIAL else is_method
    builtins = [each.__name__ for each in own if each.__module__ == "builtins"]
    return {
        "name": kind.__name__,
        "module": str(kind.__module__),
        "doc": kind.__doc__ if type(kind.__doc__) is str and kind.__module__ != "builtins" else None,
        "members": members,
        "builtin": next((name for name in builtins if name in VALUE_BASES or name in _APPARENT), None),
        "is_enum": hasattr(type(kind), "__members__"),
        "fields": [*map(str, vars(kind).get("__dataclass_fields__", ()))],
    }


def _await(target: object) -> "Any":
    return link.awaitable(target).__await__()


def _signature(function: object) -> object:
    inspect = __import__("inspect")
    return inspect.Signature(
        [
            inspect.Parameter(name, kind, default=default[0] if default else inspect.Parameter.empty)
            for name, kind, default in link.request("parameters", function)
        ]
    )


_FUNCTION_MEMBERS = {
    "__get__": lambda function, target, kind=None: (
        function if target is None else MethodType(function, target)
    ),
    "__doc__": property(lambda function: _get(function, "__doc__")),
    "__signature__": property(_signature),
    "__code__": (lambda *args, **kwargs: None).__code__,
}


def make_mirror(description: "dict[str, Any]", bases: "list[type]") -> type:
    builtin, members = description["builtin"], description["members"]
    if builtin in VALUE_BASES and not any(map(value_base, bases)):
        bases.append(VALUE_BASES[builtin])
    if not any(isinstance(base, Mirror) for base in bases):
        bases.insert(0, Proxy)
    is_exception = any(issubclass(base, BaseException) for base in bases)
    value = next(filter(None, map(value_base, bases)), None)
    # An exception's or a value's own behaviour stays the built-in one, whatever its class says.
    specials = _dunders("init") if is_exception else SPECIAL
    if value:
        specials = COMPARISONS | BINARY | TEXT | _dunders("init call")
    namespace: dict[str, Any] = {"__slots__": (), "__module__": str(description["module"])}
    for name, is_method in members.items():
        if name in specials:
            namespace[name] = None if is_method is None else _await if name == "__await__" else _Member(True)
        elif name[:2] != "__" and not hasattr(BaseException if is_exception else value, name):
            namespace[name] = _Member(bool(is_method))
    namespace["__doc__"] = description["doc"] and str(description["doc"])
    if value:
        namespace["__hash__"] = value.__hash__
    if is_exception:
        namespace["__str__"] = lambda error: link.messages.get(id(error), "")
    if builtin in _APPARENT:
        namespace["__class__"] = property(lambda proxy: _APPARENT[builtin])
    if builtin == "function":
        namespace.update(_FUNCTION_MEMBERS)
    if description["fields"]:
        namespace["__dataclass_fields__"] = _DataclassFields([*map(str, description["fields"])])
    metaclass = _EnumMirror if description["is_enum"] else Mirror
    mirror = type.__new__(metaclass, str(description["name"]), tuple(bases), namespace)
    if description["module"] == "collections.abc" and mirror.__name__ in _collections_abc.__all__:
        getattr(_collections_abc, mirror.__name__).register(mirror)
    return mirror
