"""An SQLite index of one source of OSV records: a zip file, a JSON file, or a folder of them."""

import hashlib
import json
import os
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from hutch._errors import OptionError
from hutch._home import home
from hutch.image import _osv
from hutch.image._coverage import Tally

# Part of the index's file name: raise it whenever what is stored changes.
_FORMAT = 2
_MAX_RECORD_BYTES = 64 << 20
_SCHEMA = """
    CREATE TABLE source (fingerprint TEXT);
    CREATE TABLE records (id TEXT, modified TEXT);
    CREATE TABLE advisories (ecosystem TEXT, name TEXT, modified TEXT, body BLOB);
    CREATE TABLE coverage (ecosystem TEXT PRIMARY KEY, records INTEGER, newest TEXT, published TEXT);
    CREATE TABLE unreadable (file TEXT);
    CREATE INDEX by_id ON records (id);
    CREATE INDEX by_package ON advisories (ecosystem, name);
"""


def open_index(source: Path, files: list[Path]) -> sqlite3.Connection:
    """The index of `files`, made anew if any of them changed."""
    name = hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:32]
    path = home() / "cache" / f"advisories-{_FORMAT}-{name}.sqlite"
    fingerprint = _fingerprint(files)
    if index := _open_if_current(path, fingerprint):
        return index
    with suppress(OSError, sqlite3.OperationalError):
        _write(path, files, fingerprint)
    # If HUTCH_HOME is read-only or full, the scan still works, only slower.
    return _open_if_current(path, fingerprint) or _fill(sqlite3.connect(":memory:"), files, fingerprint)


def _fingerprint(files: list[Path]) -> str:
    try:
        states = [(str(file), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files]
    except OSError as error:
        raise OptionError(f"cannot read advisory data in {error.filename}: {error.strerror}") from None
    return hashlib.sha256(json.dumps(states).encode()).hexdigest()


def _open_if_current(path: Path, fingerprint: str) -> sqlite3.Connection | None:
    try:
        index = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    except sqlite3.Error:
        return None
    with suppress(sqlite3.Error):
        if index.execute("SELECT fingerprint FROM source").fetchone() == (fingerprint,):
            return index
    index.close()
    return None


def _write(path: Path, files: list[Path], fingerprint: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with closing(sqlite3.connect(draft)) as index:
            _fill(index, files, fingerprint)
        draft.replace(path)


def _fill(index: sqlite3.Connection, files: list[Path], fingerprint: str) -> sqlite3.Connection:
    index.executescript(_SCHEMA)
    tally = Tally()
    with index:
        for file in files:
            for name, data in documents(file):
                try:
                    _add(index, tally, data)
                except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                    index.execute("INSERT INTO unreadable VALUES (?)", (ascii(name)[1:-1],))
        index.executemany("INSERT INTO coverage VALUES (?, ?, ?, ?)", tally.rows())
        index.execute("INSERT INTO source VALUES (?)", (fingerprint,))
    return index


def documents(file: Path) -> Iterator[tuple[str, bytes]]:
    try:
        if file.suffix.lower() == ".json":
            yield str(file), file.read_bytes()
            return
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                if name.lower().endswith(".json") and not name.startswith("__MACOSX/"):
                    with archive.open(name) as member:
                        yield f"{file}:{name}", member.read(_MAX_RECORD_BYTES)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise OptionError(f"cannot read advisory data in {file}: {error}") from None


def _add(index: sqlite3.Connection, tally: Tally, data: bytes) -> None:
    record = json.loads(data)
    modified = _osv.moment(record["modified"])
    entries = list(_osv.advisories(record))
    tally.add(record, {ecosystem for ecosystem, _, _ in entries})
    index.execute("INSERT INTO records VALUES (?, ?)", (str(record["id"]), modified))
    if not record.get("withdrawn"):
        for ecosystem, name, advisory in entries:
            body = zlib.compress(json.dumps(vars(advisory)).encode(), 1)
            index.execute("INSERT INTO advisories VALUES (?, ?, ?, ?)", (ecosystem, name, modified, body))


def decode(body: bytes) -> _osv.Advisory:
    fields = json.loads(zlib.decompress(body))
    fields["ranges"] = [[tuple(event) for event in events] for events in fields["ranges"]]
    return _osv.Advisory(**fields)
