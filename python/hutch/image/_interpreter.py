"""The interpreter that an image is for. A root file system's programs never run outside a sandbox."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hutch._errors import OptionError
from hutch.image import _root
from hutch.image._text import StrPath, printable

_ROOTFS_DEFAULTS = ("/usr/local/bin/python3", "/usr/bin/python3")


@dataclass(frozen=True)
class Interpreter:
    executable: str
    """The real program, not a virtual environment's link to it, which an image may outlive."""
    cache_tag: str
    free_threaded: bool
    libc: str
    markers: dict[str, str]
    site_folders: list[str]
    rootfs: str | None = None

    @property
    def version(self) -> str:
        return self.markers["python_full_version"]


def probe_source() -> str:
    return Path(__file__).with_name("_probe.py").read_text()


def from_probe(output: str, python: str, rootfs: str | None = None) -> Interpreter:
    try:
        found = Interpreter(**json.loads(output), rootfs=rootfs)
        # These end up in file names and uv's arguments, and a root file system may say anything.
        words = (found.cache_tag, found.version, found.markers["platform_machine"])
        if all(re.fullmatch(r"\w[\w.+-]*", word) for word in words):
            return found
    except (ValueError, TypeError, KeyError):
        pass
    raise OptionError(f"{python} did not answer as Python 3.10 or later does: {printable(output)[-200:]}")


def on_host(python: StrPath | None) -> Interpreter:
    program = shutil.which(python or sys.executable)
    if program is None:
        raise OptionError(f"python: {python} is not a program; give an interpreter's path")
    command = [os.path.abspath(program), "-I", "-S", "-c", probe_source()]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    return from_probe(done.stdout or done.stderr, program)


def checked_rootfs(rootfs: StrPath) -> Path:
    root = Path(rootfs).resolve()
    if not root.is_dir():
        raise OptionError(f"rootfs: {rootfs} is not a folder; unpack the root file system first")
    return root


def find_in(root: Path, python: StrPath | None) -> str | None:
    """The interpreter's real path inside `root`. Only one that was asked for by name has to exist."""
    for candidate in [os.fspath(python)] if python else _ROOTFS_DEFAULTS:
        if _root.locate(root, candidate).is_file():
            return _root.resolve(root, candidate)
    if python:
        raise OptionError(f"python: {python} is not in {root}; give its path inside the rootfs")
    return None


def version_in(root: Path, executable: str) -> str | None:
    """Read from the headers beside the interpreter, since it must not be run."""
    path = PurePosixPath(executable)
    header = _root.read(root, f"{path.parent.parent}/include/{path.name}/patchlevel.h") or ""
    match = re.search(r'#define\s+PY_VERSION\s+"([^"+]+)', header)
    return match[1] if match else None


def site_folders_in(root: Path, executable: str) -> list[Path]:
    path = PurePosixPath(executable)
    prefix = path.parent.parent
    folders = [
        f"{prefix}/lib/{path.name}/site-packages",
        f"{prefix}/lib/python3/dist-packages",
        f"{prefix}/local/lib/{path.name}/dist-packages",
    ]
    return [found for folder in folders if (found := _root.locate(root, folder)).is_dir()]
