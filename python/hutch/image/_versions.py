"""Each ecosystem's version order, as sort keys. Text that is no version raises ValueError."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from packaging.version import Version

Key = Callable[[str], Any]

_DEBIAN = re.compile(r"(?:([0-9]+):)?([A-Za-z0-9.+~:-]+?)(?:-([A-Za-z0-9.+~]+))?")
_APK = re.compile(r"(\d+(?:\.\d+)*)([a-z]?)((?:_[a-z]+\d*)*)(?:~([0-9a-f]+))?(?:-r(\d+))?")
_APK_SUFFIXES = ("alpha", "beta", "pre", "rc", "", "cvs", "svn", "git", "hg", "p")
_SEMVER = re.compile(r"v?(\d+(?:\.\d+)*)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


def _parts(pattern: re.Pattern[str], version: str) -> tuple[str, ...]:
    match = pattern.fullmatch(version)
    if not match:
        raise ValueError(f"{version!r} is not a version")
    return match.groups("")


@lru_cache(maxsize=1 << 16)
def python_key(version: str) -> Version:
    # A local build such as 2.1.0+cpu has the flaws of the release that it was made from.
    return Version(version.partition("+")[0])


def _debian_weight(char: str) -> int:
    if char == "~":
        return -1
    return ord(char) if char.isalpha() else ord(char) + 256


def _debian_part(text: str) -> list[tuple[list[int], int]]:
    """Runs of non-digits and digits. The end of a run or of the text sorts after `~`, before the rest."""
    runs = re.findall(r"(\D*)(\d*)", text or "0")
    return [([*map(_debian_weight, letters), 0], int(digits or 0)) for letters, digits in runs]


@lru_cache(maxsize=1 << 16)
def debian_key(version: str) -> tuple[Any, ...]:
    epoch, upstream, revision = _parts(_DEBIAN, version)
    return int(epoch or 0), _debian_part(upstream), _debian_part(revision)


def apk_key(version: str) -> tuple[Any, ...]:
    numbers, letter, suffixes, commit, revision = _parts(_APK, version)
    first, *rest = numbers.split(".")
    # After the first number, apk compares one with a leading zero as text: 1.02 is below 1.1.
    later = [(0, number) if number.startswith("0") else (1, int(number)) for number in rest]
    tagged = [*re.findall(r"_([a-z]+)(\d*)", suffixes), ("", "")]
    ranks = [(_APK_SUFFIXES.index(name), int(number or -1)) for name, number in tagged]
    return int(first), later, letter, ranks, commit, int(revision or -1)


def semver_key(version: str) -> tuple[Any, ...]:
    numbers, prerelease = _parts(_SEMVER, version)
    release = [int(number) for number in numbers.split(".")]
    while release and not release[-1]:
        release.pop()
    labels = [(0, int(label)) if label.isdigit() else (1, label) for label in prerelease.split(".")]
    return release, not prerelease, labels


_KEYS: dict[str, Key] = {
    "PyPI": python_key,
    "GIT": python_key,  # Only CPython's tags are looked up there.
    "Debian": debian_key,
    "Ubuntu": debian_key,
    "Alpine": apk_key,
    "Wolfi": apk_key,
    "Chainguard": apk_key,
}


def family(ecosystem: str) -> str:
    """An ecosystem without its release: `Debian` for `Debian:12`."""
    return ecosystem.partition(":")[0]


def key_for(ecosystem: str) -> Key:
    return _KEYS.get(family(ecosystem), semver_key)
