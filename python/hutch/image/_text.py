"""Reads text files in the encodings that people save them in, and makes text safe to print."""

import json
import os
import re
from pathlib import Path
from typing import Any

from hutch._errors import OptionError

StrPath = str | os.PathLike[str]


def read_text(path: Path) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, and gives LF line ends.

    An invalid byte becomes U+FFFD, so a comment in another encoding does not stop the file from being read.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), "replace")
    # Files that were joined with `cat` have a byte order mark in the middle.
    return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", ""))


def read_toml(path: Path) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from None


def printable(text: str) -> str:
    """One line with no control characters, because package and advisory text is untrusted."""
    return "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
