"""The Python packages in a folder, read from their metadata without importing any."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name

from hutch.image import _root
from hutch.image._match import Inventory
from hutch.image._report import Gap, Package
from hutch.image._text import count

_INSTALLED = ("*.dist-info", "*.egg-info", "*.egg/EGG-INFO")
# Such as setuptools/_vendor/wheel-0.43.0.dist-info: a copy with the flaws of the original.
_PATTERNS = (*_INSTALLED, "*/_vendor/*.dist-info")


def python_package(name: str, version: str, file: str | None, line: int | None = None) -> Package:
    name = canonicalize_name(name)
    return Package("python", name, version, "PyPI", f"pkg:pypi/{quote(name)}@{quote(version)}", file, line)


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    file: str
    requires: tuple[str, ...]
    extras: tuple[str, ...]


def _read(root: Path, entry: str) -> Metadata | None:
    for file in (f"{entry}/METADATA", f"{entry}/PKG-INFO", entry):
        if (text := _root.read(root, file)) is not None:
            headers = HeaderParser().parsestr(text.removeprefix("\ufeff").partition("\n\n")[0])
            name, version = (str(headers[key] or "").strip() for key in ("Name", "Version"))
            requires, extras = (
                tuple(map(str, headers.get_all(key, ()))) for key in ("Requires-Dist", "Provides-Extra")
            )
            found = Metadata(canonicalize_name(name), version, _on_host(root, file), requires, extras)
            return found if name and version else None
    return None


def _on_host(root: Path, path: str) -> str:
    return str(root / path.lstrip("/"))


def _glob(root: Path, folder: str, pattern: str) -> list[str]:
    paths = [folder]
    for part in pattern.split("/"):
        paths = [
            f"{path}/{name}" for path in paths for name in fnmatch.filter(_root.names_in(root, path), part)
        ]
    return paths


def _bundled(root: Path, folder: str) -> Iterator[Gap]:
    if libraries := _glob(root, folder, "*.libs/*"):
        owners = ", ".join(sorted({Path(library).parent.stem for library in libraries}))
        subject = f"{count(len(libraries), 'native file')} bundled with {owners}"
        yield Gap("bundled", subject, "covered only as far as those packages' own advisories go")
    for egg in _glob(root, folder, "*.egg"):
        if _root.is_file(root, egg):
            yield Gap("python", _on_host(root, egg), "a zipped egg is not read")


def add_folder(inventory: Inventory, folder: str, root: Path = _root.HOST) -> None:
    """`folder` is an absolute path inside `root`, and no link leads out of that."""
    for entry in sorted(entry for pattern in _PATTERNS for entry in _glob(root, folder, pattern)):
        if package := _read(root, entry):
            inventory.packages.append(python_package(package.name, package.version, package.file))
        else:
            inventory.gaps.append(
                Gap("python", _on_host(root, entry), "its metadata gives no name and version")
            )
    inventory.gaps += _bundled(root, folder)


def installed_metadata(folder: str, root: Path) -> list[Metadata]:
    """Without the copies that packages carry inside them."""
    entries = (entry for pattern in _INSTALLED for entry in _glob(root, folder, pattern))
    return [package for entry in entries if (package := _read(root, entry))]


def installed_names(folder: str, root: Path) -> list[str]:
    return [package.name for package in installed_metadata(folder, root)]
