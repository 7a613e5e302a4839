"""The types that cross a pair as copies. Each is taken apart into simpler values, and rebuilt from them.

Only exact types are here. A subclass may change what its values mean, so it crosses as a reference.
"""

from _operator import is_

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Immutable:
    def __init__(self, split: "Callable[[Any], Any]", build: "Callable[..., object]") -> None:
        self.split, self.build = split, build


class Container:
    """A mutable type. An empty one is made first and filled later, so that it can hold itself."""

    def __init__(
        self,
        make: "Callable[..., Any]",
        items: "Callable[[Any], list[Any]]",
        fill: "Callable[[Any, list[Any]], object]",
        header: "Callable[[Any], list[Any]]" = lambda container: [],
    ) -> None:
        """`header` gives the arguments for `make`, as JSON data."""
        self.make, self.items, self.fill, self.header = make, items, fill, header

    def is_unchanged(self, container: object, before: "list[Any]") -> bool:
        now = self.items(container)
        return len(now) == len(before) and all(map(is_, now, before))

    def cost(self, items: "list[Any]") -> int:
        """Roughly how long `is_unchanged` takes, in items of a list."""
        return len(items) + 10


class Buffer(Container):
    """A container whose one item is its bytes."""

    def is_unchanged(self, container: object, before: "list[Any]") -> bool:
        return self.items(container) == before

    def cost(self, items: "list[Any]") -> int:
        return len(items[0]) // 64 + 10


def dict_items(mapping: "dict[Any, Any]") -> "list[Any]":
    return [*mapping, *mapping.values()]


def fill_dict(mapping: "dict[Any, Any]", items: "list[Any]") -> None:
    half = len(items) // 2
    pairs = dict(zip(items[:half], items[half:], strict=True))
    mapping.clear()
    mapping.update(pairs)


def _fill_set(members: "set[Any]", items: "list[Any]") -> None:
    members.clear()
    members.update(items)


def _fill_list(sequence: "list[Any]", items: "list[Any]") -> None:
    sequence[:] = items


IMMUTABLES: "dict[str, Immutable]" = {
    "tuple": Immutable(tuple, lambda *items: items),
    "frozenset": Immutable(tuple, lambda *items: frozenset(items)),
    "int": Immutable(lambda number: [hex(number)], lambda text: int(text, 16)),
    "bytes": Immutable(lambda data: [data.hex()], bytes.fromhex),
    "complex": Immutable(lambda number: [number.real, number.imag], complex),
    "range": Immutable(lambda span: [span.start, span.stop, span.step], range),
    "slice": Immutable(lambda span: [span.start, span.stop, span.step], slice),
    "ellipsis": Immutable(lambda _: [], lambda: ...),
    "NotImplementedType": Immutable(lambda _: [], lambda: NotImplemented),
}
CONTAINERS: "dict[str, Container]" = {
    "list": Container(list, list, _fill_list),
    "dict": Container(dict, dict_items, fill_dict),
    "set": Container(set, list, _fill_set),
    "bytearray": Buffer(bytearray, lambda data: [bytes(data)], lambda data, items: _fill_list(data, *items)),
}
_names: "dict[type, str | None]" = {
    kind: kind.__name__
    for kind in (
        *(tuple, frozenset, int, bytes, complex, range, slice, type(...), type(NotImplemented)),
        *(list, dict, set, bytearray),
    )
}
_LIBRARIES = (
    "array",
    "collections",
    "datetime",
    "decimal",
    "fractions",
    "numpy",
    "pandas",
    "pathlib",
    "uuid",
)


def name_of(value: object) -> "str | None":
    """Its type's key in one of the two tables, or None if it does not cross as a copy."""
    kind = type(value)
    if kind in _names:
        return _names[kind]
    if type(kind.__module__) is not str or kind.__module__.partition(".")[0] not in _LIBRARIES:
        return None
    from . import rare_values

    return rare_values.name_of(value)


def look_up(name: str) -> "Immutable | Container":
    if name not in IMMUTABLES and name not in CONTAINERS:
        from . import rare_values  # noqa: F401 - it adds to the tables
    return IMMUTABLES.get(name) or CONTAINERS[name]
