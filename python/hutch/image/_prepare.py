"""The steps of a build that run inside a sandbox. Their results are untrusted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import hutch
from hutch._errors import OptionError, SandboxError
from hutch.image import _interpreter, _root, _store
from hutch.image._errors import BuildError
from hutch.image._interpreter import Interpreter
from hutch.image._store import Image
from hutch.image._text import StrPath, printable
from hutch.image._tidy import make_readable

# A fixed hash seed keeps the order of sets, and so the image's digest, the same from build to build.
LIMITS: dict[str, Any] = {"timeout": 600, "memory": "2g", "disk": "512m", "env": {"PYTHONHASHSEED": "0"}}
# Importing these fills a cache under HOME that every run would otherwise fill anew.
_CACHE_FILLERS = {"matplotlib": "matplotlib.font_manager"}
# Guests get these read-only, so only what is known never to be written again may be kept.
_KEPT_CACHES = ("home/.cache/matplotlib/", "home/.cache/fontconfig/")

_WARM = """
import importlib, os, shutil, sys
for module in sys.argv[1:]:
    importlib.import_module(module)
shutil.copytree(os.path.expanduser("~"), "home", copy_function=shutil.copyfile)
"""


def require_ok(result: "hutch.Result", step: str) -> None:
    if not result.ok or result.truncated:
        last_words = printable(result.stderr.strip().rpartition("\n")[2])[:500]
        cause = (
            printable(f"{result.error.type}: {result.error.message}")[:500] if result.error else last_words
        )
        raise BuildError(f"cannot {step} ({'too much output' if result.ok else result.status}): {cause}")


def probe_rootfs(rootfs: StrPath, python: StrPath | None) -> Interpreter:
    root = _interpreter.checked_rootfs(rootfs)
    executable = _interpreter.find_in(root, python)
    if executable is None:
        raise OptionError(f"rootfs: no python3 in {root}; install one there, or give its path with --python")
    with hutch.Sandbox(rootfs=str(root), python=executable, concurrency=1) as box:
        result = box.run(_interpreter.probe_source())
    require_ok(result, f"run {executable} in {root}")
    return replace(_interpreter.from_probe(result.stdout, executable, str(root)), executable=executable)


def probe_base(root: Path, command: str, env: dict[str, str]) -> Interpreter:
    """`command` may be a virtual environment's. The answer names the interpreter behind it."""
    try:
        with hutch.Sandbox(rootfs=str(root), python=command, env=env, concurrency=1, warm=False) as box:
            result = box.run(_interpreter.probe_source(), timeout=60)
    except (OptionError, SandboxError) as error:
        raise BuildError(f"cannot start {command} in the image: {printable(str(error))}") from None
    require_ok(result, f"run {command} in the image")
    found = _interpreter.from_probe(result.stdout, command, str(root))
    if not _root.is_file(root, found.executable):
        raise BuildError(f"{command} says that it is {found.executable[:200]!r}, which is not in the image")
    return replace(found, executable=_root.resolve(root, found.executable))


def prepare(image: Image, say: Callable[[str], None]) -> None:
    if modules := [module for name, module in _CACHE_FILLERS.items() if name in image.packages]:
        say(f"Warming the caches of {', '.join(modules)} in a sandbox")
        _warm(image, modules)
        make_readable(image)
    say("Trying the image in a sandbox")
    _try(image)


def _warm(image: Image, modules: list[str]) -> None:
    # Without preloads: what the template wrote to its HOME would not be in the guest's.
    result = _run_in(replace(image, preload=()), _WARM, args=modules)
    require_ok(result, f"import {', '.join(modules)}")
    for name, data in result.files.items():
        if name.startswith(_KEPT_CACHES) and ".." not in PurePosixPath(name).parts:
            _write(image.path / name, data)


def _try(image: Image) -> None:
    """A broken .pth file or preload should fail the build, not every Sandbox after it."""
    require_ok(_run_in(image, "pass"), "run a program in the image")


def _run_in(image: Image, code: str, args: Sequence[str] = ()) -> "hutch.Result":
    _store.save(image)
    try:
        with hutch.Sandbox(image=str(image.path), concurrency=1, **LIMITS) as box:
            return box.run(code, args=args)
    except (OptionError, SandboxError) as error:
        raise BuildError(f"cannot start Python in the image: {printable(str(error))}") from None


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
