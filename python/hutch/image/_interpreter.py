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
        # These end up in file names and uv's arguments, and a root file system is untrusted.
        names = ("python_full_version", "python_version", "platform_machine")
        words = (found.cache_tag, *(found.markers[name] for name in names))
        texts = (found.executable, found.libc, *found.markers.values())
        if all(re.fullmatch(r"\w[\w.+-]{0,31}", word) for word in words) and all(map(str.isprintable, texts)):
            return found
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise OptionError(f"{python} did not answer as Python 3.10 or later does: {printable(output)[-200:]}")


def on_host(python: StrPath | None) -> Interpreter:
    program = shutil.which(python or sys.executable)
    if program is None:
        raise OptionError(f"python: {python} is not a program; give an interpreter's path")
    command = [os.path.abspath(program), "-I", "-S", "-c", probe_source()]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    return from_probe(done.stdout or done.stderr, program)


def for_wasm(version: str) -> Interpreter:
    """Pyodide's, which is no program that the host could run."""
    markers = {
        "implementation_name": "cpython",
        "implementation_version": version,
        "platform_machine": "wasm32",
        "platform_python_implementation": "CPython",
        "platform_system": "Emscripten",
        "python_full_version": version,
        "python_version": ".".join(version.split(".")[:2]),
        "sys_platform": "emscripten",
    }
    return Interpreter("", cache_tag="", free_threaded=False, libc="", markers=markers, site_folders=[])


def checked_rootfs(rootfs: StrPath) -> Path:
    root = Path(rootfs).resolve()
    if not root.is_dir():
        raise OptionError(f"rootfs: {rootfs} is not a folder; unpack the root file system first")
    return root


def find_in(root: Path, python: StrPath | None) -> str | None:
    """The interpreter's real path inside `root`. Only one that was asked for by name has to exist."""
    for candidate in [os.fspath(python)] if python else _ROOTFS_DEFAULTS:
        if _root.is_file(root, candidate):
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


def site_paths(executable: str, library: str) -> list[str]:
    """Where an interpreter may look for packages, in order. `library` is a name such as python3.12."""
    prefix = str(PurePosixPath(executable).parent.parent).rstrip("/")
    own = [f"{lib}/{library}/site-packages" for lib in ("lib64", "lib")]
    local = (
        [f"local/{folder}" for folder in (*own, f"lib/{library}/dist-packages")] if prefix == "/usr" else []
    )
    return [f"{prefix}/{folder}" for folder in (*local, *own, "lib/python3/dist-packages")]


def site_folders_in(root: Path, executable: str) -> list[str]:
    paths = site_paths(executable, PurePosixPath(executable).name)
    return list(dict.fromkeys(_root.resolve(root, path) for path in paths if _root.is_folder(root, path)))
