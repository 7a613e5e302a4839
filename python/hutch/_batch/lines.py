"""Reads a file of tasks: JSON Lines or a JSON array, perhaps gzipped, in UTF-8, UTF-16 or UTF-32."""

import gzip
import hashlib
import io
import json
import os
import re
import stat
import sys
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import IO, Any

from hutch import _values
from hutch._errors import OptionError

_LINE_MAX_CHARS = 256 << 20
# Stripped from each line. Concatenated files have a byte order mark in the middle; DOS files end in Ctrl-Z.
_BLANK = " \t\r\n\ufeff\x1a\0\xa0"
_ARRAY_START = re.compile(r"\[\s*([]{]|$)")
# In an array: a string, which may be cut short, or a character that gives the array its structure.
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*(?P<closed>")?|[][{},]', re.DOTALL)
_CHUNK_CHARS = 1 << 16


@dataclass(frozen=True)
class Line:
    """One task's text, and the line on which it starts."""

    number: int
    text: str | None  # None if it is too long

    @property
    def digest(self) -> str:
        return hashlib.sha256((self.text or "").encode("utf-8", "surrogatepass")).hexdigest()[:16]

    def parse(self) -> Any:
        if self.text is None:
            raise OptionError("it is over 256 MiB")
        try:
            self.text.encode()
            return json.loads(self.text, object_hook=_values.untag)
        except UnicodeEncodeError:
            raise OptionError("it is not UTF-8; save the file as UTF-8") from None
        except json.JSONDecodeError as error:
            raise OptionError(f"it is not one JSON object: {error.msg} at column {error.colno}") from None
        except (RecursionError, ValueError):
            raise OptionError(
                'it nests too deep, or has a number over 4300 digits that is not a "$int"'
            ) from None


class TaskFile:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._raw: Any = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise OptionError(f"cannot read {path}: {error.strerror}") from None
        self.status = os.fstat(self._raw.fileno())

    def fraction_read(self) -> float | None:
        known = stat.S_ISREG(self.status.st_mode) and self.status.st_size
        return self._raw.tell() / self.status.st_size if known else None

    def close(self) -> None:
        self._raw.close()

    def __iter__(self) -> Iterator[Line]:
        self._lines_read = 0
        try:
            data = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2)[:2] == b"\x1f\x8b" else self._raw
            self._text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "surrogateescape")
            yield from self._read_tasks()
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            self.damage = OptionError(f"cannot read {self.path} after line {self._lines_read}: {error}")

    # A read error is kept here instead of being raised, so that the tasks before it still get their results.
    damage: OptionError | None = None

    def _read_tasks(self) -> Iterator[Line]:
        is_first = True
        while text := self._text.readline(_CHUNK_CHARS):
            while is_first and _ARRAY_START.match(start := text.lstrip(_BLANK)):
                text = yield from self._read_array(start[1:])
            if not text.endswith("\n"):
                text += self._text.readline(_LINE_MAX_CHARS - len(text))
            self._lines_read += 1
            if len(text) >= _LINE_MAX_CHARS and _skip_rest(self._text, text):
                yield Line(self._lines_read, None)
            elif text := text.strip(_BLANK):
                is_first = False
                yield Line(self._lines_read, text)

    def _read_array(self, text: str) -> Generator[Line, None, str]:
        """Splits it into items without parsing them, so that a bad one spoils no other.

        Returns what has been read beyond its end.
        """
        start = at = depth = 0
        while True:
            token = _TOKEN.search(text, at)
            if token is None or (token[0][0] == '"' and not token["closed"]):
                at, text, start = (token.start() if token else len(text)) - start, text[start:], 0
                text += self._read_more(text)
                continue
            at, sign = token.end(), token[0][0]
            if depth == 0 and sign in ",]":
                item = text[start : at - 1]
                blank_lines = item.count("\n", 0, len(item) - len(item.lstrip()))
                if item.strip():
                    yield Line(self._lines_read + blank_lines + 1, item.strip())
                self._lines_read += item.count("\n")
                start = at
                if sign == "]":
                    return text[at:]
            depth = max(depth + (sign in "[{") - (sign in "]}"), 0)

    def _read_more(self, unfinished: str) -> str:
        """An unfinished item is copied each time, so the parts grow with it."""
        if len(unfinished) >= _LINE_MAX_CHARS:
            raise EOFError("a task in the array is over 256 MiB")
        if more := self._text.read(max(len(unfinished), _CHUNK_CHARS)):
            return more
        raise EOFError("the array has no end")


def _skip_rest(file: IO[str], piece: str) -> bool:
    while piece and not piece.endswith("\n"):
        piece = file.readline(1 << 20)
    return True
