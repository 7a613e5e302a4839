"""Makes freshly installed files the same on every build, and readable by any guest."""

import base64
import csv
import hashlib
import io
import os
import re
import stat
from collections.abc import Collection
from pathlib import Path

from hutch.image._errors import BuildError
from hutch.image._manifest import walk
from hutch.image._store import BASE_FOLDER, Image

# uv's own metadata files hold times and the builder's paths.
_NOTES = (".lock", "*.dist-info/uv_cache.json", "*.dist-info/direct_url.json")
_SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")


def tidy(image: Image) -> None:
    make_readable(image)
    tidy_site(image.path / "site-packages", image.python)


def tidy_site(site: Path, python: str) -> None:
    changed = [path for pattern in _NOTES for path in site.glob(pattern) if path.is_file()]
    for path in changed:
        path.unlink()
    changed += [script for script in site.glob("bin/*") if _point_at(python, script)]
    for record in site.glob("*.dist-info/RECORD"):
        _update_record(record, {path.relative_to(site).as_posix(): path for path in changed})


def make_readable(image: Image) -> None:
    make_files_readable(image.path, skip=[BASE_FOLDER])


def make_files_readable(folder: Path, skip: Collection[str] = ()) -> None:
    """Ignores the umask: a guest is another user. Refuses links, so that no later step follows one."""
    for path in walk(folder, skip):
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
            raise BuildError(
                f"a package installed {str(path.relative_to(folder))!r}, which is not a regular file"
            )
        path.chmod(0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644)


def _point_at(python: str, script: Path) -> bool:
    if not script.is_file():
        return False
    text, found = _SHEBANG.subn(lambda _: b"#!" + os.fsencode(python) + b"\n", script.read_bytes())
    if found:
        script.write_bytes(text)
    return bool(found)


def _update_record(record: Path, changed: dict[str, Path]) -> None:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in filter(None, csv.reader(io.StringIO(record.read_text("utf-8", "replace")))):
        if row[0] not in changed:
            writer.writerow(row)
        elif changed[row[0]].exists():
            data = changed[row[0]].read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            writer.writerow([row[0], f"sha256={digest}", len(data)])
    record.write_text(output.getvalue(), "utf-8")
