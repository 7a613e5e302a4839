"""Resolves and installs with uv, in ways that run none of a package's code."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hutch._errors import OptionError
from hutch._home import home
from hutch.image import _indexes, _lock
from hutch.image._errors import BuildError
from hutch.image._interpreter import Interpreter
from hutch.image._manifest import file_hash
from hutch.image._requirements import Line, Requirements
from hutch.image._text import printable, without_credentials

# The glibc 2.x releases that uv has a platform name for.
_MANYLINUX = (17, 28, *range(31, 41))
# Settings that would add unvetted requirements, run the interpreter on the packages, or skip the hashes.
_IGNORED_VARIABLES = ("UV_OVERRIDE", "UV_COMPILE_BYTECODE", "UV_NO_VERIFY_HASHES", "UV_REQUIRE_HASHES")


def _platform(interpreter: Interpreter) -> str:
    machine = interpreter.markers["platform_machine"]
    if machine == "wasm32":
        return "wasm32-pyodide2024"
    glibc = re.fullmatch(r"glibc 2\.(\d+).*", interpreter.libc)
    if not glibc:
        return f"{machine}-unknown-linux-musl"
    return f"{machine}-manylinux_2_{max((m for m in _MANYLINUX if m <= int(glibc[1])), default=17)}"


def _target(interpreter: Interpreter) -> list[str]:
    if interpreter.rootfs is None and interpreter.executable:
        return [f"--python={interpreter.executable}"]
    if interpreter.free_threaded:
        raise OptionError("an image cannot be built for a free-threaded interpreter inside a rootfs")
    # uv would run the interpreter to learn about it, so it is told instead.
    described = [f"--python-version={interpreter.version}", f"--python-platform={_platform(interpreter)}"]
    return [f"--python={sys.executable}", *described]


def _write_lines(lines: list[Line], path: Path) -> str:
    path.write_text("".join(f"{line.requirement}\n" for line in lines), "utf-8")
    return str(path)


class Uv:
    def __init__(
        self,
        interpreter: Interpreter,
        options: _indexes.Options,
        progress: Callable[[str], None],
        scratch: Path | None = None,
        watch: Callable[["subprocess.Popen[str]"], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """With `scratch`, uv works and caches there, so it reads no settings from the current folder.

        `watch` is entered for as long as each uv process runs.
        """
        arguments, variables = _indexes.for_uv(options)
        fixed = ["--no-build", "--no-sources", "--no-python-downloads", "--no-progress", "--color=never"]
        # uv trusts its unpacked cache, and the user's is hard-linked into environments that anyone may edit.
        fixed += [f"--cache-dir={(scratch or home()) / 'cache/uv'}"]
        self._arguments = [*arguments, *_target(interpreter), *fixed, "--preview-features=pylock"]
        self._environment = {k: v for k, v in os.environ.items() if k not in _IGNORED_VARIABLES} | variables
        self._progress, self._watch, self._scratch = progress, watch, scratch

    def resolve(self, wanted: Requirements, folder: Path, cutoff: datetime | None, exempt: set[str]) -> Path:
        """Write a lock in `folder`, from releases older than `cutoff` except for the `exempt` packages."""
        arguments = [_write_lines(wanted.lines, folder / "requirements.in"), "--format=pylock.toml"]
        if wanted.constraints:
            arguments += ["--constraints", _write_lines(wanted.constraints, folder / "constraints.in")]
        failure = "cannot resolve the packages from wheels alone"
        if cutoff:
            now = datetime.now(timezone.utc).isoformat()
            arguments += [f"--exclude-newer={cutoff.isoformat()}"]
            arguments += [f"--exclude-newer-package={name}={now}" for name in sorted(exempt)]
            failure += f", released before {cutoff:%Y-%m-%d} as min_release_age_days asks"
        lock = folder / "pylock.toml"
        if errors := self._run("compile", *arguments, f"--output-file={lock}"):
            raise BuildError(f"{failure}:\n{errors}")
        return lock

    def install(self, pinned: _lock.Table, target: Path) -> None:
        _check_local_files(pinned)
        # Copies, because with hard links a change to one image would reach the cache and every other image.
        arguments = ["--require-hashes", "--no-deps", "--link-mode=copy", "--no-compile-bytecode"]
        with tempfile.TemporaryDirectory() as folder:
            lock = Path(folder, "pylock.toml")
            # uv would compare that key with the interpreter that it runs, even when told of another.
            _lock.write({key: value for key, value in pinned.items() if key != "requires-python"}, lock)
            errors = self._run("install", f"--requirements={lock}", f"--target={target}", *arguments)
        if errors:
            raise BuildError(f"cannot install {_blamed(errors, pinned)}:\n{errors}")

    def _run(self, *arguments: str) -> str | None:
        """Run uv. Returns its error output if it failed."""
        import uv

        said = []
        with (
            subprocess.Popen(
                [uv.find_uv_bin(), "pip", *arguments, *self._arguments],
                cwd=self._scratch,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            ) as process,
            self._watch(process),
        ):
            for raw in process.stderr or ():
                line = printable(without_credentials(raw))
                if line.startswith(("Downloading ", "warning: ")):
                    self._progress(line)
                elif line and not line.startswith(("Using ", "Downloaded ")):
                    said.append(f"  {line}")
        return (
            ("\n".join(said) or f"  uv ended with status {process.returncode}")
            if process.returncode
            else None
        )


def _check_local_files(lock: _lock.Table) -> None:
    """uv would take a good copy from its cache, and the lock would then fail only on the next machine."""
    for wheel in (wheel for entry in lock["packages"] for wheel in entry["wheels"]):
        url = urlsplit(wheel["url"])
        if url.scheme == "file" and (path := Path(unquote(url.path))).is_file():
            kind, expected = min(wheel["hashes"].items())
            if file_hash(path, kind) != expected.lower():
                raise BuildError(f"cannot install {path}, whose hash is not the one in the lock")


def _blamed(errors: str, lock: _lock.Table) -> str:
    """uv names only the package whose hash is wrong, so look its file up in the lock."""
    wheels = [wheel for entry in lock["packages"] for wheel in entry["wheels"]]
    files = [_lock.wheel_name(w) for w in wheels if any(value in errors for value in w["hashes"].values())]
    return f"{', '.join(files)}, whose hash is not the one in the lock" if files else "from the lock"
