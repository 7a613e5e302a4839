"""Makes the parts of one Sandbox's microVMs. src/microvm/parts.c runs this, and reads its answer."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from hutch._errors import HutchError, SandboxError, UnavailableError
from hutch._tiers._vm import cache, firecracker, initramfs, kernel, squashfs, system
from hutch._tiers._vm.tree import Tree
from hutch._wire import ERRORS

_QEMU = "qemu-system-x86_64"
# In older ones, an emulated CPU can keep a stale translation of kernel code that another patches, and hang.
_FIRST_QEMU_WITH_SAFE_THREADS = (8, 1)
# The exit code tells the supervisor which kind of error it was.
_ERROR_NUMBERS = {error: number for number, error in ERRORS.items()}
_EXIT_UNAVAILABLE, _EXIT_FAULT = _ERROR_NUMBERS[UnavailableError], _ERROR_NUMBERS[SandboxError]


def find_qemu() -> str:
    program = shutil.which(_QEMU) or shutil.which(_QEMU, path="/usr/local/bin:/usr/bin")
    if program is None:
        raise UnavailableError(f"the microvm isolation needs {_QEMU}: apt install qemu-system-x86")
    return os.path.realpath(program)


def find_programs(target: kernel.Target) -> tuple[str, str | None]:
    """The monitor, and its jailer if one is to be used."""
    if target is kernel.FOR_FIRECRACKER:
        return firecracker.find(), firecracker.find_jailer()
    return find_qemu(), None


def version_of(program: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        banner = subprocess.run(
            [program, "--version"], capture_output=True, text=True, timeout=60, check=True
        )
        if found := re.search(r"(?:version | v)(\d[\d.]*)", banner.stdout):
            return found[1]
    return "unknown"


def is_older(version: str, other: tuple[int, ...]) -> bool:
    """An unknown version counts as older."""
    return tuple(map(int, re.findall(r"\d+", version))) < other


def main(argv: list[str]) -> int:
    try:
        paths = _build(_parse(argv))
    except (HutchError, OSError) as error:
        print(
            error if isinstance(error, HutchError) else f"cannot build the microVM's disks: {error}", end=""
        )
        return _EXIT_UNAVAILABLE if isinstance(error, UnavailableError | PermissionError) else _EXIT_FAULT
    sys.stdout.buffer.write(b"".join(os.fsencode(path or "") + b"\0" for path in paths))
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    for name in ("folder", "monitor", "hutch", "python", "library"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("system", "image", "mount", "hide"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--overlay", action="append", default=[], type=int)  # the number of a --mount
    parser.add_argument("--user", type=int, default=0)
    parser.add_argument("--rootfs", action="store_true")
    return parser.parse_args(argv)


def _build(wanted: argparse.Namespace) -> list[str | Path | None]:
    """The paths in the order of enum microvm_part, and then a word if QEMU must emulate on one thread."""
    target = kernel.TARGETS[wanted.monitor]
    programs = find_programs(target)
    store = Path(wanted.folder).absolute() / "cache"
    folder = store.parent / target.subfolder
    guest = kernel.load(folder, target)
    cache.prune(store)
    boot = initramfs.select(wanted.hutch, [folder / name for name in guest.modules])
    image = system.select_whole(wanted.image, ())
    if wanted.rootfs:
        base = system.select_whole(wanted.system, wanted.hide)
    else:
        base = system.select(wanted.system, wanted.hide, wanted.python, wanted.library, image)
    owners = {str(number): wanted.user for number in wanted.overlay}
    is_old_qemu = target is kernel.FOR_QEMU and is_older(
        version_of(programs[0]), _FIRST_QEMU_WITH_SAFE_THREADS
    )
    return [
        *programs,
        cache.obtain(store, "kernel", guest.image, partial(_copy, folder / guest.image)),
        cache.obtain(store, "initramfs", boot.digest(), partial(initramfs.write, boot)),
        cache.obtain(store, "system", base.digest(), partial(squashfs.write, base)),
        cache.obtain(store, "image", image.digest(), partial(squashfs.write, image))
        if wanted.image
        else None,
        cache.private(store, partial(squashfs.write, _numbered(wanted.mount), owners=owners))
        if wanted.mount
        else None,
        "single" if is_old_qemu else None,
    ]


def _copy(source: Path, fd: int) -> None:
    with open(fd, "wb", closefd=False) as file:
        file.write(source.read_bytes())


def _numbered(sources: list[str]) -> Tree:
    tree = Tree()
    for number, source in enumerate(sources):
        tree.copy(source, f"/{number}")
    return tree
