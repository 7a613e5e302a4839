"""Empty wheels that tell the resolver which packages a guest has.

A plain pin would not do. The resolver would look for that release on the index, which may not have it, or
not as a wheel, or not one that is old enough.
"""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import is_normalized_name
from packaging.version import InvalidVersion, Version

from hutch.image._distributions import Metadata


def constraints(present: Iterable[Metadata], folder: Path) -> Iterator[Requirement]:
    folder.mkdir(exist_ok=True)
    for package in present:
        with suppress(InvalidVersion):
            if is_normalized_name(package.name):
                yield Requirement(f"{package.name} @ {_write(package, folder).as_uri()}")


def _write(package: Metadata, folder: Path) -> Path:
    version = Version(package.version)
    stem = f"{package.name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in package.extras if extra.isprintable()]
    lines += [f"Requires-Dist: {requirement}" for requirement in _without_urls(package.requires)]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def _without_urls(lines: Iterable[str]) -> Iterator[Requirement]:
    """uv follows the URLs of a wheel that was itself named by a URL, as these are."""
    for line in lines:
        # An escape in a marker's string could come out as a quote and a line end, and so add a line.
        with suppress(InvalidRequirement):
            if "\\" not in line and line.isprintable() and not (requirement := Requirement(line)).url:
                yield requirement
