"""The hash of every file in an image, and the digest over them all."""

import hashlib
import json
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from hutch.image import _store
from hutch.image._store import Image
from hutch.image._text import StrPath

_MANIFEST = "manifest.json"


def walk(folder: Path, skip: Collection[str] = ()) -> Iterator[Path]:
    """Everything beneath `folder`, following no link, but for its own entries that are named in `skip`."""
    pending = [(folder, skip)]
    while pending:
        parent, skipped = pending.pop()
        with suppress(PermissionError), os.scandir(parent) as listing:
            for entry in [entry for entry in listing if entry.name not in skipped]:
                yield Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((Path(entry), ()))


def file_hash(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _describe(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    # An empty folder counts too: it can be imported, as a namespace package.
    if not stat.S_ISREG(mode):
        return "folder" if stat.S_ISDIR(mode) else "special"
    return f"sha256:{file_hash(path, 'sha256')}" + (" executable" if mode & stat.S_IXUSR else "")


def _measure(folder: Path) -> dict[str, str]:
    paths = {path.relative_to(folder).as_posix(): path for path in walk(folder)}
    return {name: _describe(paths[name]) for name in sorted(paths) if name not in (_MANIFEST, _store.RECORD)}


def _digest(image: Image, files: dict[str, str]) -> str:
    """Leaves out the name and the date, so that the same content has the same digest."""
    system = asdict(image.base) if image.base else image.rootfs
    content = [image.python, image.python_version, system, image.preload, image.packages, files]
    return f"sha256:{hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}"


def seal(image: Image) -> Image:
    files = _measure(image.path)
    (image.path / _MANIFEST).write_text(json.dumps(files, indent=0) + "\n")
    (image.path / _MANIFEST).chmod(0o644)
    sealed = replace(image, digest=_digest(image, files))
    _store.save(sealed)
    return sealed


def verify(name: StrPath) -> list[str]:
    """One line for each difference from what was built, such as `changed: site-packages/six.py`."""
    with _store.hold(name) as image:
        try:
            recorded = dict(json.loads((image.path / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            return [f"unreadable: {_MANIFEST}"]
        found = _measure(image.path)
    problems = (
        [] if _digest(image, recorded) == image.digest else [f"changed: {_store.RECORD} or {_MANIFEST}"]
    )
    for path in sorted(recorded.keys() | found.keys()):
        if recorded.get(path) != found.get(path):
            change = "missing" if path not in found else "added" if path not in recorded else "changed"
            problems.append(f"{change}: {path}")
    return problems
