"""The Python packages in a folder, read from their metadata without importing any."""

import re
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name

from hutch.image._match import Inventory
from hutch.image._report import Gap, Package
from hutch.image._text import count

# Such as setuptools/_vendor/wheel-0.43.0.dist-info: a copy with the flaws of the original.
_PATTERNS = ("*.dist-info", "*.egg-info", "*.egg/EGG-INFO", "*/_vendor/*.dist-info")


def python_package(name: str, version: str, file: str | None, line: int | None = None) -> Package:
    name = canonicalize_name(name)
    return Package("python", name, version, "PyPI", f"pkg:pypi/{quote(name)}@{quote(version)}", file, line)


def _read(entry: Path) -> Package | None:
    for file in (entry / "METADATA", entry / "PKG-INFO", entry):
        try:
            if file.is_file():
                headers = HeaderParser().parsestr(
                    re.split(r"\n\n", file.read_text("utf-8-sig", "replace"), maxsplit=1)[0]
                )
                name, version = headers["Name"], headers["Version"]
                return (
                    python_package(str(name).strip(), str(version).strip(), str(file))
                    if name and version
                    else None
                )
        except OSError:
            return None
    return None


def _bundled(folder: Path) -> Iterator[Gap]:
    if libraries := sorted(folder.glob("*.libs/*")):
        owners = ", ".join(sorted({library.parent.stem for library in libraries}))
        subject = f"{count(len(libraries), 'native file')} bundled with {owners}"
        yield Gap("bundled", subject, "covered only as far as those packages' own advisories go")
    for egg in folder.glob("*.egg"):
        if egg.is_file():
            yield Gap("python", str(egg), "a zipped egg is not read")


def add_folder(inventory: Inventory, folder: Path) -> None:
    for entry in sorted(entry for pattern in _PATTERNS for entry in folder.glob(pattern)):
        if package := _read(entry):
            inventory.packages.append(package)
        else:
            inventory.gaps.append(Gap("python", str(entry), "its metadata gives no name and version"))
    inventory.gaps += _bundled(folder)
