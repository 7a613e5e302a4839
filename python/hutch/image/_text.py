"""Text as people save it, and text that is safe to show."""

import codecs
import os
import re
from pathlib import Path
from typing import Any

from hutch._errors import OptionError

StrPath = str | os.PathLike[str]

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _encoding(data: bytes) -> str:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"


def read_text(path: Path) -> str:
    """A file's text with LF line ends. A stray byte becomes U+FFFD, which only a comment can hold."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}") from None
    text = data.decode(_encoding(data), "replace")
    # Files that were joined with `cat` have a byte order mark in the middle.
    return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", ""))


def read_toml(path: Path) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from None


def printable(text: str) -> str:
    """One line that cannot drive a terminal: packages and advisories are written by strangers."""
    return "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
