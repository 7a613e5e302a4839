"""Reads the requirements that a guest asks for. Only names, extras and versions get through."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from hutch._errors import OptionError
from hutch.image._text import printable

_MAX_REQUIREMENTS = 100
# No URL, path, option, marker, variable or second line can be spelled with these characters.
_PLAIN = re.compile(r"[A-Za-z0-9][\w.\[\](), <>=!~*+-]{0,199}", re.ASCII)
_FILE_ENDINGS = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".txt", ".toml")


def read(wanted: object) -> list[Requirement]:
    if not isinstance(wanted, list) or not 0 < len(wanted) <= _MAX_REQUIREMENTS:
        raise OptionError(f"install: name between 1 and {_MAX_REQUIREMENTS} packages")
    return [_read_one(text) for text in wanted]


def _read_one(text: object) -> Requirement:
    try:
        found = Requirement(text) if isinstance(text, str) and _PLAIN.fullmatch(text) else None
    except InvalidRequirement:
        found = None
    if not found or found.name.lower().endswith(_FILE_ENDINGS) or "===" in str(found.specifier):
        shown = printable(text[:80]) if isinstance(text, str) else type(text).__name__
        raise OptionError(f"install: {shown!r} is not a name with any extras and versions, such as a[b]>=1")
    # With no dot left in it, uv cannot take the name for a file's.
    found.name = canonicalize_name(found.name)
    return found
