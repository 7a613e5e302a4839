"""The steps of a build that run inside a sandbox. What comes back from them is a guest's word."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import hutch
from hutch._errors import OptionError, SandboxError
from hutch.image import _interpreter, _store
from hutch.image._interpreter import Interpreter
from hutch.image._store import Image
from hutch.image._text import StrPath, count, printable
from hutch.image._tidy import make_readable
from hutch.image._uv import BuildError

_BATCH_FILES = 200
# A fixed hash seed keeps the order of sets, and so the image's digest, the same from build to build.
_LIMITS: dict[str, Any] = {"timeout": 600, "memory": "2g", "disk": "512m", "env": {"PYTHONHASHSEED": "0"}}
# Importing these fills a cache under HOME that every run would otherwise fill anew.
_CACHE_FILLERS = {"matplotlib": "matplotlib.font_manager"}
# Guests get these read-only, so only what is known never to be written again may be kept.
_KEPT_CACHES = ("home/.cache/matplotlib/", "home/.cache/fontconfig/")

# An image never changes, so its byte code need not be compared with the source at each import.
_COMPILE = """
import json, py_compile, sys, warnings
warnings.simplefilter("ignore")
mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
site = "/hutch/lib/python%d.%d/site-packages" % sys.version_info[:2]
for number, name in enumerate(json.load(sys.stdin)):
    py_compile.compile(f"/packages/{name}", str(number), f"{site}/{name}", quiet=2, invalidation_mode=mode)
"""
_WARM = """
import importlib, os, shutil, sys
for module in sys.argv[1:]:
    importlib.import_module(module)
shutil.copytree(os.path.expanduser("~"), "/workspace/home", copy_function=shutil.copyfile)
"""


def _require_ok(result: "hutch.Result", step: str) -> None:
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
    _require_ok(result, f"run {executable} in {root}")
    return replace(_interpreter.from_probe(result.stdout, executable, str(root)), executable=executable)


def prepare(image: Image, interpreter: Interpreter, say: Callable[[str], None]) -> None:
    site = image.path / "site-packages"
    sources = sorted(path.relative_to(site).as_posix() for path in site.rglob("*.py") if path.is_file())
    if sources:
        say(f"Byte-compiling {count(len(sources), 'file')} in a sandbox")
        _compile(site, sources, interpreter)
        make_readable(image.path)
    if modules := [module for name, module in _CACHE_FILLERS.items() if name in image.packages]:
        say(f"Warming the caches of {', '.join(modules)} in a sandbox")
        _warm(image, modules)
        make_readable(image.path)
    say("Trying the image in a sandbox")
    _try(image)


def _compile(site: Path, sources: list[str], interpreter: Interpreter) -> None:
    """The packages are only mounted, not importable, so none can touch another's byte code."""
    batches = [sources[start : start + _BATCH_FILES] for start in range(0, len(sources), _BATCH_FILES)]
    mounts = {str(site): "/packages"}
    with hutch.Sandbox(
        python=interpreter.executable, rootfs=interpreter.rootfs, mounts=mounts, **_LIMITS
    ) as box:
        jobs = [box.submit(_COMPILE, stdin=json.dumps(batch)) for batch in batches]
        results = (job.result() for job in jobs)
        for batch, result in zip(batches, results, strict=True):
            _require_ok(result, "byte-compile the packages")
            for number, name in enumerate(batch):
                # Wheels hold templates and test data that do not compile; pip passes over them too.
                if (code := result.files.get(str(number))) is not None:
                    source = site / name
                    _write(source.parent / "__pycache__" / f"{source.stem}.{interpreter.cache_tag}.pyc", code)


def _warm(image: Image, modules: list[str]) -> None:
    # Without preloads: what the template wrote to its HOME would not be in the guest's.
    result = _run_in(replace(image, preload=()), _WARM, args=modules)
    _require_ok(result, f"import {', '.join(modules)}")
    for name, data in result.files.items():
        if name.startswith(_KEPT_CACHES) and ".." not in PurePosixPath(name).parts:
            _write(image.path / name, data)


def _try(image: Image) -> None:
    """A broken .pth file or preload should fail the build, not every Sandbox after it."""
    _require_ok(_run_in(image, "pass"), "run a program in the image")


def _run_in(image: Image, code: str, args: Sequence[str] = ()) -> "hutch.Result":
    _store.save(image)
    try:
        with hutch.Sandbox(image=str(image.path), concurrency=1, **_LIMITS) as box:
            return box.run(code, args=args)
    except (OptionError, SandboxError) as error:
        raise BuildError(f"cannot start Python in the image: {printable(str(error))}") from None


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
