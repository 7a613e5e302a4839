"""Take the guest kernel out of Debian's package, without installing it on the host."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from hutch._errors import OptionError, UnavailableError
from hutch._tiers._vm import kernel

_META_PACKAGE = "linux-image-cloud-amd64"
_ELSEWHERE = "elsewhere, name a Debian kernel package with --package, or a kernel with --kernel"


def install_newest(folder: Path, target: kernel.Target) -> kernel.Kernel:
    """apt checks the download against the archive's signatures."""
    try:
        depends = _run("apt-cache", "depends", _META_PACKAGE)
    except UnavailableError:
        depends = ""
    package = re.search(r"Depends: (linux-image-\d\S+)", depends)
    if not package:
        raise UnavailableError(
            f"apt does not know {_META_PACKAGE}. On Debian, run apt-get update; {_ELSEWHERE}"
        )
    with tempfile.TemporaryDirectory() as scratch:
        _run("apt-get", "download", package[1], cwd=scratch)
        return install_package(folder, target, next(Path(scratch).glob("*.deb")), from_apt=True)


def install_package(
    folder: Path, target: kernel.Target, package: Path, *, from_apt: bool = False
) -> kernel.Kernel:
    if not package.is_file():
        raise OptionError(f"{package} is not a file")
    fields = "--showformat=${Package}\n${Version}\n"
    name, version = _run("dpkg-deb", "--show", fields, str(package.absolute())).splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        _run("dpkg-deb", "--extract", str(package.absolute()), scratch)
        image = next(Path(scratch).glob("boot/vmlinuz-*"), None)
        listing = next(Path(scratch).rglob("modules.builtin"), None)
        if image is None or listing is None:
            raise OptionError(f"{package} does not hold a kernel and its modules; it is the package {name}")
        if not from_apt:  # the release is unknown, so no distribution's advisories can be assumed to apply
            return kernel.install(folder, target, image, listing.parent)
        # Advisories name the source package `linux`, of which the signed one is a repackaging.
        purl = f"pkg:deb/debian/{name}@{quote(version, safe=':')}?arch=amd64&upstream=linux"
        return kernel.install(folder, target, image, listing.parent, version, purl)


def _run(*command: str, cwd: str | None = None) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise UnavailableError(f"{command[0]} is not installed: name a kernel with --kernel") from None
    if done.returncode != 0:
        raise UnavailableError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout
