"""A copy of the installed hutch and of the tests, which any user on any of the hosts can read.

The checkout will not do: it, or its interpreter, may be in a home folder that is closed to others.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hutch

from .machine import compile_bytecode

ROOT = Path(__file__).resolve().parents[2]
_BIN = Path(sys.executable).parent
_PYTHON = "/usr/bin/python3"
_GUEST_PYTHON_VERSION = "3.13"
_FROM_CHECKOUT = ("tests", "examples", "packaging", "pyproject.toml", "SECURITY.md")


def _dependencies() -> list[str]:
    """All of hutch's but uv, which is large, and of no use with no network."""
    required = importlib.metadata.requires("hutch") or ()
    return [each for each in required if "extra ==" not in each and not each.startswith("uv")]


def _make_environment(venv: Path, packages: tuple[str, ...]) -> None:
    """A virtual environment that works with this machine's python3 and the guests', at any path."""
    own = subprocess.check_output(
        [_PYTHON, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"], text=True
    )
    for version in {own.strip(), _GUEST_PYTHON_VERSION}:
        site = venv / "lib" / f"python{version}" / "site-packages"
        shutil.copytree(Path(hutch.__file__).parent, site / "hutch")
        install = [_BIN / "uv", "pip", "install", "--quiet", "--system-certs", "--link-mode=copy"]
        wanted = [*_dependencies(), *packages]
        subprocess.run([*install, f"--python-version={version}", "--target", site, *wanted], check=True)
    compile_bytecode(venv / "lib" / f"python{_GUEST_PYTHON_VERSION}")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    shutil.copytree(_BIN.parent / "share/hutch", venv / "share/hutch")
    (venv / "bin").mkdir()
    shutil.copy(_BIN / "hutch", venv / "bin")
    for name in ("python", "python3"):
        (venv / "bin" / name).symlink_to(_PYTHON)


@contextlib.contextmanager
def stage(packages: tuple[str, ...]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hutch-payload-", dir="/var/tmp") as name:
        folder = Path(name)
        present = [str(ROOT / entry) for entry in _FROM_CHECKOUT if (ROOT / entry).exists()]
        subprocess.run(["cp", "-r", *present, folder], check=True)
        _make_environment(folder / ".venv", packages)
        cap = [ROOT / "tests/hosts/landlock_cap.c", "-o", folder / ".venv/bin/landlock-cap"]
        subprocess.run(["cc", "-O2", *cap], check=True)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        yield folder
