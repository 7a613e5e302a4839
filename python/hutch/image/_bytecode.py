"""Compiles bytecode in a sandbox. What comes back is untrusted, and so are the folders that it goes into."""

import json
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hutch
from hutch.image import _prepare
from hutch.image._interpreter import Interpreter
from hutch.image._manifest import walk
from hutch.image._oci.space import Allowance
from hutch.image._text import count

_BATCH_FILES = 200
_MAX_WORKERS = 8
_MAX_NAME_BYTES = 200

# An image never changes, so its byte code need not be compared with the source at each import.
_COMPILE = """
import json, py_compile, sys, warnings
warnings.simplefilter("ignore")
mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
for number, (source, shown) in enumerate(json.load(sys.stdin)):
    try:
        py_compile.compile(source, str(number), shown, quiet=2, invalidation_mode=mode)
    except PermissionError:
        pass
"""

Source = tuple[Path, str, str]
"""Its paths on the host, in the sandbox that compiles it, and in guests."""


def compile_folders(
    folders: dict[Path, str],
    interpreter: Interpreter,
    env: dict[str, str],
    scratch: Path,
    allowance: Allowance | None,
    say: Callable[[str], None],
) -> None:
    """`folders` maps each real folder to where guests see it.

    The packages are only mounted, not importable, so none can touch another's byte code.
    """
    tops = [f for f in folders if not any(f != other and f.is_relative_to(other) for other in folders)]
    # Landlock isolation can show a folder only at its own path.
    in_place = not interpreter.rootfs and os.environ.get("HUTCH_ISOLATION") in ("auto", "landlock")
    mounts = {str(top): str(top) if in_place else f"/packages/{number}" for number, top in enumerate(tops)}
    sources = [source for top in tops for source in _sources(top, mounts[str(top)], folders[top])]
    if not sources:
        return
    say(f"Byte-compiling {count(len(sources), 'file')} in a sandbox")
    # The results wait apart, or later batches would run on an interpreter that earlier ones had changed.
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".bytecode-") as name:
        options = {**_prepare.LIMITS, "env": {**env, **_prepare.LIMITS["env"]}}
        with hutch.Sandbox(
            python=interpreter.executable, rootfs=interpreter.rootfs, mounts=mounts, warm=False, **options
        ) as box:
            _compile_all(box, sources, Path(name), allowance)
        for compiled in Path(name).iterdir():
            _put_beside(sources[int(compiled.name)][0], compiled, interpreter.cache_tag)


def _sources(folder: Path, mounted: str, shown: str) -> Iterator[Source]:
    for path in sorted(path for path in walk(folder) if path.suffix == ".py"):
        if stat.S_ISREG(path.lstat().st_mode) and len(os.fsencode(path.name)) <= _MAX_NAME_BYTES:
            name = path.relative_to(folder).as_posix()
            yield path, f"{mounted}/{name}", f"{shown}/{name}"


def _compile_all(
    box: "hutch.Sandbox", sources: list[Source], into: Path, allowance: Allowance | None
) -> None:
    def compile_batch(start: int) -> None:
        batch = sources[start : start + _BATCH_FILES]
        result = box.run(_COMPILE, stdin=json.dumps([source[1:] for source in batch]))
        _prepare.require_ok(result, "byte-compile the packages")
        for number in range(len(batch)):
            # Wheels hold templates and test data that do not compile; pip skips them too.
            if (code := result.files.get(str(number))) is not None:
                if allowance:
                    allowance.spend(len(code))
                (into / str(start + number)).write_bytes(code)

    workers = ThreadPoolExecutor(min(_MAX_WORKERS, len(os.sched_getaffinity(0))))
    try:
        list(workers.map(compile_batch, range(0, len(sources), _BATCH_FILES)))
    finally:
        # After an error or an interrupt, this ends the batches that are still running.
        workers.shutdown(wait=False, cancel_futures=True)
        box.close()
        workers.shutdown()


def _put_beside(source: Path, compiled: Path, cache_tag: str) -> None:
    """Never writes through a link, which a container image may have in place of either name."""
    cache = source.parent / "__pycache__"
    target = cache / f"{source.stem}.{cache_tag}.pyc"
    if not os.path.lexists(cache):
        cache.mkdir()
        cache.chmod(0o755)
    if _is_real_folder(cache) and not _is_real_folder(target):
        compiled.chmod(source.stat().st_mode & 0o644)
        compiled.replace(target)


def _is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()
