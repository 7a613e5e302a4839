"""Reads a file of tasks, which may be gzipped, and in UTF-8, UTF-16 or UTF-32."""

import gzip
import hashlib
import io
import json
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from hutch import _values
from hutch._errors import OptionError

_LINE_MAX_CHARS = 256 << 20
# Stripped from each line. Concatenated files have a byte order mark in the middle; DOS files end in Ctrl-Z.
_BLANK = " \t\r\n\ufeff\x1a\0\xa0"


@dataclass(frozen=True)
class Line:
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
        number = 0
        try:
            data = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2)[:2] == b"\x1f\x8b" else self._raw
            self._text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "surrogateescape")
            while text := self._text.readline(_LINE_MAX_CHARS):
                number += 1
                if len(text) == _LINE_MAX_CHARS and _skip_rest(self._text, text):
                    yield Line(number, None)
                elif text := text.strip(_BLANK):
                    yield Line(number, text)
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            self.damage = OptionError(f"cannot read {self.path} after line {number}: {error}")

    # A read error is kept here instead of being raised, so that the tasks before it still get their results.
    damage: OptionError | None = None


def _skip_rest(file: IO[str], piece: str) -> bool:
    while piece and not piece.endswith("\n"):
        piece = file.readline(1 << 20)
    return True
