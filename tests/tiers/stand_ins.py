"""A made-up kernel, root file system and monitor, for tests that need no real guest."""

import os
import struct
import subprocess
from pathlib import Path

from support import ROOT

RELEASE = "6.1.0-test"
DRIVERS = ("overlay", "virtio_mmio", "virtio_blk", "virtio_console", "squashfs")


def make_kernel(folder, release=RELEASE, built_in=DRIVERS):
    """Returns the arguments of `hutch setup microvm` that name it."""
    image = bytearray(0x400)
    image[0x202:0x206] = b"HdrS"
    struct.pack_into("<H", image, 0x20E, 0x100)
    image[0x300:0x300] = release.encode() + b" (builder)\0"
    (folder / "modules").mkdir(parents=True)
    (folder / "vmlinuz").write_bytes(image)
    (folder / "modules/modules.builtin").write_text("".join(f"kernel/{name}.ko\n" for name in built_in))
    return ["--kernel", str(folder / "vmlinuz"), "--modules", str(folder / "modules")]


def make_rootfs(folder):
    for name in "usr/bin/python3", "usr/lib/python3.11/os.py":
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("not run")
    return folder


def make_puppet(folder, name="qemu-system-x86_64", *flags):
    program = folder / "bin" / name
    program.parent.mkdir(parents=True)
    source = Path(__file__).with_name("puppet.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{ROOT / 'src'}", source, *flags, "-o", program], check=True)
    return program


def descendants(pid=None):
    """The live processes that this one started, directly or not."""
    found = []
    for listing in Path(f"/proc/{pid or os.getpid()}/task").glob("*/children"):
        for child in _read(listing).split():
            found += [int(child), *descendants(int(child))]
    return found


def monitors(pid=None):
    return {each for each in descendants(pid) if is_monitor(each)}


def is_monitor(pid):
    return (
        _read(Path(f"/proc/{pid}/cmdline"))
        .partition("\0")[0]
        .endswith(("qemu-system-x86_64", "/firecracker"))
    )


def status(process):
    lines = (process / "status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _read(path):
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
