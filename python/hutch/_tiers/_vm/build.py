"""Makes the parts of one Sandbox's microVMs. src/tiers/microvm_parts.c runs this, and reads its answer."""

import argparse
import os
import shutil
import sys
from functools import partial
from pathlib import Path

from hutch._errors import HutchError, UnavailableError
from hutch._tiers._vm import cache, initramfs, kernel, squashfs, system
from hutch._tiers._vm.tree import Tree

_QEMU = "qemu-system-x86_64"
_EXIT_UNAVAILABLE, _EXIT_FAULT = 2, 3  # the numbers of enum error_kind


def find_qemu() -> str:
    program = shutil.which(_QEMU) or shutil.which(_QEMU, path="/usr/local/bin:/usr/bin")
    if program is None:
        raise UnavailableError(f"the microvm isolation needs {_QEMU}: apt install qemu-system-x86")
    return os.path.realpath(program)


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
    for name in ("folder", "hutch", "python", "library"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("system", "image", "mount", "hide"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--rootfs", action="store_true")
    return parser.parse_args(argv)


def _build(wanted: argparse.Namespace) -> list[str | Path | None]:
    """In the order of enum microvm_part."""
    qemu = find_qemu()
    folder = Path(wanted.folder).absolute()
    guest = kernel.load(folder)
    store = folder / "cache"
    cache.prune(store)
    boot = initramfs.select(wanted.hutch, [folder / name for name in guest.modules])
    image = system.select_whole(wanted.image, ())
    if wanted.rootfs:
        base = system.select_whole(wanted.system, wanted.hide)
    else:
        base = system.select(wanted.system, wanted.hide, wanted.python, wanted.library, image)
    return [
        qemu,
        cache.obtain(store, "kernel", guest.image, partial(_copy, folder / guest.image)),
        cache.obtain(store, "initramfs", boot.digest(), partial(initramfs.write, boot)),
        cache.obtain(store, "system", base.digest(), partial(squashfs.write, base)),
        cache.obtain(store, "image", image.digest(), partial(squashfs.write, image))
        if wanted.image
        else None,
        cache.private(store, partial(squashfs.write, _numbered(wanted.mount))) if wanted.mount else None,
    ]


def _copy(source: Path, fd: int) -> None:
    with open(fd, "wb", closefd=False) as file:
        file.write(source.read_bytes())


def _numbered(sources: list[str]) -> Tree:
    tree = Tree()
    for number, source in enumerate(sources):
        tree.copy(source, f"/{number}")
    return tree
