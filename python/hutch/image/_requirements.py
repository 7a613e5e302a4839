"""Reads pip's requirements files.

uv could read them itself, but it runs the `setup.py` of an editable requirement even when told to build
nothing, and it does not compare `--hash` while it resolves. So it sees only lines that were read here.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from hutch._errors import OptionError
from hutch.image._text import StrPath, read_text, without_credentials

_WHEELS_ONLY = "an image takes wheels only; build one with `pip wheel` and name its folder with --find-links"
_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-i": "--index-url",
    "-f": "--find-links",
    "-e": "--editable",
}
_SWITCHES = ("--no-index", "--pre", "--require-hashes", "--prefer-binary")
_SETTINGS = (
    "--index-url",
    "--extra-index-url",
    "--trusted-host",
    "--only-binary",
    "--no-binary",
    "--use-feature",
)


@dataclass(frozen=True)
class Place:
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "argument"


@dataclass(frozen=True)
class Line:
    requirement: Requirement
    hashes: frozenset[str]
    place: Place

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def pinned(self) -> str | None:
        """The one version that this line allows."""
        if self.requirement.url:
            return str(parse_wheel_filename(file_name(self.requirement.url))[1])
        exact = (s.version for s in self.requirement.specifier if s.operator in ("==", "==="))
        return next((version for version in exact if not version.endswith("*")), None)


@dataclass(frozen=True)
class Problem:
    place: Place
    text: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.text}: {self.reason}"


@dataclass
class Requirements:
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def read(files: Iterable[StrPath], arguments: Iterable[str] = ()) -> Requirements:
    reader = _Reader()
    for file in files:
        reader.read_file(Path(file), reader.found.lines)
    for argument in arguments:
        reader.read_line(argument.strip(), Place(), reader.found.lines)
    return reader.found


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined at backslashes, each with the number that it starts on."""
    parts: list[str] = []
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", re.sub(r"[^\S\n]", " ", physical)).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts = []


def _expand_variables(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{([A-Z0-9_]+)\}", value, text)


def _split_options(text: str) -> Iterator[tuple[str, str]]:
    # A backslash here is a Windows path separator, not an escape.
    words = iter(shlex.split(text.replace("\\", "/")))
    for word in words:
        if word[:2] in _SHORT:
            name, value = _SHORT[word[:2]], word[2:]
        else:
            name, _, value = word.partition("=")
        if name not in _SWITCHES and not (value := value or next(words, "")):
            raise ValueError(f"{name} is not an option, or lacks its value")
        yield name, value


def _parse_hashes(text: str) -> frozenset[str]:
    options = list(_split_options(text))
    for name, value in options:
        if name != "--hash" or not re.fullmatch(r"sha(256|384|512):[0-9a-f]{64,128}", value.lower()):
            raise ValueError("only --hash=sha256:DIGEST may follow a requirement")
    return frozenset(value.lower() for _, value in options)


def _name_wheel(text: str) -> str:
    """Turn a wheel's bare path or URL into `name @ URL`. As in pip, a path starts at the working folder."""
    match = re.fullmatch(r"(?![\w.\[\], -]+@)([^;]+?\.whl(?:#\S*)?)(\[.*\])?\s*(;.*)?", text)
    if not match:
        return text
    url = match[1] if "://" in match[1] else Path(match[1]).expanduser().absolute().as_uri()
    return f"{parse_wheel_filename(file_name(url))[0]}{match[2] or ''} @ {url} {match[3] or ''}"


def _parse_requirement(text: str) -> Requirement:
    text = _name_wheel(text)
    if text.endswith(_ARCHIVES) or re.match(r"[./~]|[\w+]+://", text):
        raise ValueError(_WHEELS_ONLY)
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError("not a requirement; write it like name==1.2.3") from None
    if requirement.url:
        if urlsplit(requirement.url).scheme not in ("http", "https", "file"):
            raise ValueError(f"not an http, https or file URL; {_WHEELS_ONLY}")
        if not file_name(requirement.url).endswith(".whl"):
            raise ValueError(_WHEELS_ONLY)
        parse_wheel_filename(file_name(requirement.url))
    return requirement


class _Reader:
    def __init__(self) -> None:
        self.found = Requirements()
        self._open: list[Path] = []

    def read_file(self, path: Path, into: list[Line]) -> None:
        if path.resolve() in self._open:
            raise OptionError(f"{path} includes itself")
        text = read_text(path)
        self._open.append(path.resolve())
        for number, line in _logical_lines(text):
            self.read_line(line, Place(str(path), number), into)
        self._open.pop()

    def read_line(self, text: str, place: Place, into: list[Line]) -> None:
        try:
            expanded = _expand_variables(text)
            if expanded.startswith("-"):
                for name, value in _split_options(expanded):
                    self._apply(name, value, Path(place.file or ".").parent, into)
            else:
                head, *options = re.split(r"\s+(?=--[a-z])", expanded, maxsplit=1)
                into.append(Line(_parse_requirement(head), _parse_hashes("".join(options)), place))
        except ValueError as error:
            self.found.problems.append(Problem(place, without_credentials(text)[:100], str(error)))

    def _apply(self, name: str, value: str, folder: Path, into: list[Line]) -> None:
        if name in ("--requirement", "--constraint"):
            if "://" in value:
                raise ValueError("a remote file is not fetched; download it and include the copy")
            self.read_file(folder / value, into if name == "--requirement" else self.found.constraints)
        elif name == "--editable":
            raise ValueError(_WHEELS_ONLY)
        elif name == "--find-links":
            beside = folder / value
            self.found.options.setdefault(name, []).append(str(beside) if beside.exists() else value)
        elif name in _SWITCHES or name in _SETTINGS:
            self.found.options.setdefault(name, []).append(value)
        else:
            raise ValueError(f"{name} is not an option of a requirements file")
