"""Small pieces of source text that every language needs."""

import json
import textwrap
from collections.abc import Iterator

Lines = Iterator[str]
WIDTH = 110


def literal(value: object) -> str:
    """JSON's strings, numbers and lists are also Python's and JavaScript's, and its ASCII strings are C's."""
    return json.dumps(value)


def wrapped(prefix: str, text: str) -> list[str]:
    """`text` in lines that each start with `prefix`. Empty text gives no lines."""
    return textwrap.wrap(text, WIDTH, initial_indent=prefix, subsequent_indent=prefix, break_on_hyphens=False)


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}." if text else ""
