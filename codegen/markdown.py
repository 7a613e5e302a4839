"""The tables in docs/options.md."""

from collections.abc import Iterable, Sequence

from .model import Model
from .text import Lines


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Lines:
    yield from ["", f"| {' | '.join(head)} |", "|" + "---|" * len(head)]
    yield from ("|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in rows)
    yield ""


def options(model: Model, limits: bool) -> Lines:
    rows = (
        (f"`{each.name}`", each.default, each.min and f"{each.min} to {each.max}", each.doc or each.help)
        for each in model.options
        if each.is_limit == limits
    )
    return _table(("Option", "Default", "Range", "Meaning"), rows)


def units(model: Model) -> Lines:
    rows = (
        (name, "; ".join(", ".join(f"`{word}`" for word in words.split()) for _, words in quantity.units))
        for name, quantity in model.quantities.items()
        if quantity.units
    )
    return _table(("Kind", "Units, from the largest"), rows)
