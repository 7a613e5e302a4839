"""The initramfs: hutch itself as init, its C library, and the kernel modules that reach the disks."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from hutch._tiers._vm import libraries
from hutch._tiers._vm.tree import Tree


def select(binary: str, modules: list[Path]) -> Tree:
    tree = Tree()
    libraries.add_needed(tree, [binary])
    tree.mirror("/etc/ld.so.cache")
    tree.copy(binary, "/init")
    for position, module in enumerate(modules):
        tree.copy(str(module), f"/module{position}.ko")  # init loads them in this order
    return tree


def write(tree: Tree, fd: int) -> None:
    """In cpio's `newc` format, uncompressed: unpacking would take longer than reading."""
    with open(fd, "wb", closefd=False) as archive:
        for name, entry in tree:
            kind = stat.S_IFMT(entry.status.st_mode)
            _append(archive, name.lstrip("/") or ".", kind | 0o755, _content(entry.source, kind))
        _append(archive, "hutch-initramfs", stat.S_IFREG, b"")  # without it, init refuses to act
        _append(archive, "TRAILER!!!", 0, b"")


def _content(source: str, kind: int) -> bytes:
    if kind == stat.S_IFLNK:
        return os.fsencode(os.readlink(source))
    return Path(source).read_bytes() if kind == stat.S_IFREG else b""


def _append(archive: BinaryIO, name: str, mode: int, content: bytes) -> None:
    path = os.fsencode(name) + b"\0"
    # inode, mode, uid, gid, links, time, size, four device numbers, name size, checksum
    fields = (0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)
    header = b"070701" + b"".join(b"%08x" % value for value in fields) + path
    for part in (header, content):
        archive.write(part + bytes(-len(part) % 4))
