"""Usage: python -m bench [--quick] [PART...]

Prints a Markdown table for each part. --quick only shows that a part works: its figures mean nothing.
"""

import importlib
import pkgutil
import sys
from pathlib import Path

from ._tools import CORES, Row

PARTS = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name[0] != "_"]


def target(row: Row) -> str:
    if row.at_least is not None:
        return f"at least {row.at_least:g}" + ("" if row.value >= row.at_least else ": **missed**")
    if row.at_most is not None:
        return f"at most {row.at_most:g}" + ("" if row.value <= row.at_most else ": **missed**")
    return ""


def main(arguments: list[str]) -> None:
    chosen = [name for name in arguments if name != "--quick"] or PARTS
    if unknown := set(chosen) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()!r}; these are: {' '.join(PARTS)}")
    print(f"CPython {sys.version.split()[0]}, {CORES} cores")
    for part in chosen:
        print(f"\n## {part}\n\n| Measure | Value | Target |\n|---|--:|---|")
        for row in importlib.import_module(f"bench.{part}").measure("--quick" in arguments):
            value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
            print(f"| {row.measure} | {value} {row.unit} | {target(row)} |", flush=True)


main(sys.argv[1:])
