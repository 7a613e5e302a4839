"""Everyday uses of preloaded libraries, done before any job.

In the template they finish the library's lazy imports and fill its caches. In a spare that has time, they
copy the pages that a real job would otherwise stop to copy. They change no state that a program can see.
"""

import io
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# A spare that is wanted sooner than this is in a busy pool, where the work would only take CPU from runs.
_IDLE_MS = 3


def _numpy(np: "Any") -> "Iterator[object]":
    matrix = np.arange(6.0).reshape(2, 3)
    yield str((matrix * 2).sum(axis=0))
    yield matrix[matrix > 1].mean()


def _pandas(pd: "Any") -> "Iterator[object]":
    table = pd.DataFrame({"name": ["x", "y", "x"], "count": [4, 5, 6], "price": [0.5, 1.5, 2.5]})
    yield table["price"].mean()
    yield table.groupby("name")["count"].sum()
    yield table[table["count"] > 4].sort_values("price")
    yield pd.read_csv(io.StringIO("name,count\nx,1\n"))
    yield str(table)


def _steps() -> "Iterator[object]":
    try:
        for name, exercise in (("pandas", _pandas), ("numpy", _numpy)):
            if name in sys.modules:
                yield from exercise(sys.modules[name])
    except Exception:
        return  # another version of the library, or a user's module of that name


def do_all() -> None:
    for _ in range(3):
        list(_steps())


def do_while_idle() -> bool:
    """Returns whether there was time for any."""
    if _native.job_arrives(_IDLE_MS):
        return False
    for _ in _steps():
        if _native.job_arrives(0):
            break
    return True
