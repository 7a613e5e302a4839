"""Keeps the two copies of a mutable container alike.

A container that crosses gets a number, and each side remembers what was in it. Before a side sends a message
it looks for changes, and sends those along. So an argument that the solution sorts is sorted for the tests,
`stack.items.append(1)` reaches the stack, and a list that crosses twice is one list.

Looking takes time. A container is forgotten once either side has no other reference to it, and between calls
only the most recent ones are kept.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .copies import Container

_RECENT_COST = 3000


class Entry:
    __slots__ = ("container", "items", "kind", "number")

    def __init__(self, number: int, container: object, kind: "Container") -> None:
        self.number, self.container, self.kind = number, container, kind
        self.items: list[Any] | None = None  # None until both sides have its contents


def _references(entry: Entry) -> int:
    return sys.getrefcount(entry.container)


_UNUSED = _references(Entry(0, [], None))  # type: ignore[arg-type]


class SharedContainers:
    def __init__(self) -> None:
        self.by_number: dict[int, Entry] = {}
        self.by_id: dict[int, Entry] = {}

    def add(self, number: int, container: object, kind: "Container") -> Entry:
        entry = self.by_number[number] = self.by_id[id(container)] = Entry(number, container, kind)
        return entry

    def forget(self, number: int) -> None:
        if entry := self.by_number.pop(number, None):
            del self.by_id[id(entry.container)]

    def _recent(self) -> "list[int]":
        numbers, cost_left = [], _RECENT_COST
        for entry in reversed(self.by_number.values()):
            cost = entry.kind.cost(entry.items) if entry.items is not None else 0
            if cost <= cost_left:
                numbers.append(entry.number)
            cost_left -= cost if cost <= cost_left else 10
            if cost_left < 10:
                break
        return numbers[::-1]

    def review(self, *, look_at_all: bool, keep_all: bool) -> "tuple[list[Entry], list[int]]":
        """Returns those that have changed, and the numbers of those that are now forgotten."""
        changed: list[Entry] = []
        forgotten: list[int] = []
        kept = None if keep_all else set(self._recent())
        # Oldest first: forgetting a container may leave those inside it unused.
        for number in list(self.by_number) if look_at_all else self._recent():
            entry = self.by_number[number]
            if entry.items is None:
                continue
            if not entry.kind.is_unchanged(entry.container, entry.items):
                changed.append(entry)
            if _references(entry) <= _UNUSED or (kept is not None and number not in kept):
                forgotten.append(number)
                self.forget(number)
        return changed, forgotten
