"""Looks advisories up across all the sources that were named."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from hutch._errors import OptionError
from hutch._home import home
from hutch.image import _coverage, _index
from hutch.image._osv import Advisory
from hutch.image._report import Coverage
from hutch.image._text import StrPath

Paths = StrPath | Sequence[StrPath]


def as_paths(paths: Paths | None) -> list[Path]:
    if paths is None:
        return []
    return (
        [Path(path) for path in paths]
        if isinstance(paths, Sequence) and not isinstance(paths, str)
        else [Path(paths)]
    )


def default_folder() -> Path:
    return home() / "advisories"


def _sources(path: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each zip file has an index of its own, so that a new export does not redo the others."""
    if not path.is_dir():
        yield path, [path]
        return
    files = sorted(
        f for f in path.rglob("*") if not any(p.startswith(".") for p in f.relative_to(path).parts)
    )
    yield from ((file, [file]) for file in files if file.suffix.lower() == ".zip")
    if records := [file for file in files if file.suffix.lower() == ".json"]:
        yield path, records


class Database:
    """The data under `paths`; with none, whatever `update-db` has stored, which may be nothing."""

    def __init__(self, paths: Paths | None) -> None:
        named = as_paths(paths)
        stored = [default_folder()] if default_folder().is_dir() else []
        self._indexes = [
            _index.open_index(*source) for path in named or stored for source in _sources(path.absolute())
        ]
        if named and not self._query("SELECT 1 FROM records LIMIT 1"):
            self.close()
            raise OptionError(
                f"no OSV records in {', '.join(map(str, named))}; name OSV's zip files or a folder"
            )

    def close(self) -> None:
        for index in self._indexes:
            index.close()

    def _query(self, sql: str, *values: str) -> list[Any]:
        return [row for index in self._indexes for row in index.execute(sql, values)]

    def coverage(self, ecosystem: str) -> Coverage | None:
        rows = self._query("SELECT records, newest FROM coverage WHERE ecosystem = ?", ecosystem)
        if not rows:
            return None
        return Coverage(
            ecosystem, sum(row[0] for row in rows), datetime.fromisoformat(max(row[1] for row in rows))
        )

    def abandoned_since(self, ecosystem: str) -> datetime | None:
        """For an ecosystem that is covered."""
        return _coverage.abandoned_since(ecosystem, self._query("SELECT ecosystem, published FROM coverage"))

    def unreadable(self) -> list[str]:
        return [file for (file,) in self._query("SELECT file FROM unreadable")]

    def advisories(self, ecosystem: str, name: str) -> Iterator[Advisory]:
        sql = "SELECT modified, body FROM advisories WHERE ecosystem = ? AND name = ?"
        for modified, body in self._query(sql, ecosystem, name):
            advisory = _index.decode(body)
            # Another source may hold a later edition, which corrects or withdraws this one.
            if not self._query("SELECT 1 FROM records WHERE id = ? AND modified > ?", advisory.id, modified):
                yield advisory
