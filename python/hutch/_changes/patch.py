"""Write changes in the format of `git diff --binary`."""

from __future__ import annotations

import base64
import hashlib
import os
import stat
import string
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._errors import OptionError
from .lines import Gap, Lines, Matcher
from .listing import Entry, Version

_CONTEXT = 3
_TEXT_MAX_LINES = 500_000  # each line of a text diff costs far more memory than its bytes
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # for 1 to 52 bytes


def _quote(prefix: str, path: str) -> str:
    name = os.fsencode(prefix + path)
    escaped = "".join(
        f"\\{chr(byte)}" if byte in b'"\\' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in name
    )
    return escaped if len(escaped) == len(name) else f'"{escaped}"'


def _git_mode(version: Version) -> str:
    return "120000" if stat.S_ISLNK(version.mode) else "100755" if version.mode & stat.S_IXUSR else "100644"


def _blob_name(version: Version | None, content: bytes) -> str:
    if not version:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _is_text(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in content and content.count(b"\n") <= _TEXT_MAX_LINES


def _split(content: bytes) -> list[bytes]:
    """Only at newlines: `splitlines` would also split at a carriage return."""
    *whole, rest = content.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def _marked(mark: str, lines: Lines) -> Iterator[str]:
    for line in lines:
        yield mark + line.decode() + ("" if line.endswith(b"\n") else "\n\\ No newline at end of file\n")


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"


def _hunk(old: Lines, new: Lines, gaps: list[Gap]) -> Iterator[str]:
    before, after = min(_CONTEXT, gaps[0][0]), min(_CONTEXT, len(old) - gaps[-1][1])
    at, end = gaps[0][0] - before, gaps[-1][1] + after
    yield f"@@ -{_span(at, end)} +{_span(gaps[0][2] - before, gaps[-1][3] + after)} @@\n"
    for old_from, old_to, new_from, new_to in gaps:
        yield from _marked(" ", old[at:old_from])
        yield from _marked("-", old[old_from:old_to])
        yield from _marked("+", new[new_from:new_to])
        at = old_to
    yield from _marked(" ", old[at:end])


def _text_patch(entry: Entry, old: Lines, new: Lines, matcher: Matcher) -> Iterator[str]:
    tab = "\t" * (" " in entry.path)  # so that `patch` can tell where the name ends
    yield f"--- {_quote('a/', entry.path) + tab if entry.old else '/dev/null'}\n"
    yield f"+++ {_quote('b/', entry.path) + tab if entry.new else '/dev/null'}\n"
    hunks: list[list[Gap]] = []
    for gap in matcher.differences(old, new):
        if not hunks or gap[0] - hunks[-1][-1][1] > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(gap)
    for gaps in hunks:
        yield from _hunk(old, new, gaps)


def _literal(content: bytes) -> Iterator[str]:
    yield f"literal {len(content)}\n"
    packed = zlib.compress(content)
    for at in range(0, len(packed), len(_LENGTH_LETTERS)):
        part = packed[at : at + len(_LENGTH_LETTERS)]
        yield f"{_LENGTH_LETTERS[len(part) - 1]}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


def _mode_lines(entry: Entry) -> str:
    old, new = entry.old and _git_mode(entry.old), entry.new and _git_mode(entry.new)
    if not old or not new:
        return f"new file mode {new}\n" if new else f"deleted file mode {old}\n"
    return f"old mode {old}\nnew mode {new}\n" if old != new else ""


def _old_content(entry: Entry) -> bytes:
    if entry.old and entry.old.content is None:
        raise OptionError(
            f"there is no diff for {entry.path!r}: the host's file is unreadable, or those that the guest "
            "has replaced or removed are too large; raise disk, or use apply()"
        )
    return entry.old.content or b"" if entry.old else b""


def _file_patch(entry: Entry, matcher: Matcher) -> Iterator[str]:
    old, new, modes = _old_content(entry), entry.new_content(), _mode_lines(entry)
    if modes or old != new:  # git keeps only one bit of a mode
        yield f"diff --git {_quote('a/', entry.path)} {_quote('b/', entry.path)}\n{modes}"
    if old == new and entry.old and entry.new:
        return
    same_mode = f" {_git_mode(entry.new)}" if entry.new and not modes else ""
    names, is_text = (_blob_name(entry.old, old), _blob_name(entry.new, new)), _is_text(old) and _is_text(new)
    yield f"index {'..'.join(name[:7] if is_text else name for name in names)}{same_mode}\n"
    if not is_text:
        yield from ("GIT binary patch\n", *_literal(new))
    elif old != new:
        yield from _text_patch(entry, _split(old), _split(new), matcher)


def _steps(entry: Entry) -> list[Entry]:
    """git turns a file into a link, or back, by removing one and adding the other."""
    if entry.old and entry.new and stat.S_IFMT(entry.old.mode) != stat.S_IFMT(entry.new.mode):
        return [replace(entry, new=None), replace(entry, old=None)]
    return [entry]


def write(entries: Iterable[Entry]) -> str:
    matcher = Matcher()
    return "".join("".join(_file_patch(step, matcher)) for entry in entries for step in _steps(entry))
