"""Stacks layers into one tree of files.

The tree is kept in memory, and file contents under numbers, until the last layer is in. So no name or link
that a layer chose is ever looked up on the host's file system, and none can lead out of the image.
"""

import os
import posixpath
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from hutch.image._errors import BuildError
from hutch.image._oci.layer import Layer
from hutch.image._oci.space import Allowance

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_MAX_ENTRIES = 1_000_000
_MAX_DEPTH = 100
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 2048
_MAX_LINKS = 40
_MAX_TIME = 2**32 - 1
# A hard link takes no space here, but it is hashed, and copied to a microVM, as a file of its own.
_HARD_LINK_DISCOUNT = 10
# Images made by debootstrap have these, and sometimes a FIFO in /dev or /run. They are left out.
_USUAL_DEVICES = {
    "dev/null": (1, 3),
    "dev/zero": (1, 5),
    "dev/full": (1, 7),
    "dev/random": (1, 8),
    "dev/urandom": (1, 9),
    "dev/tty": (5, 0),
    "dev/console": (5, 1),
    "dev/ptmx": (5, 2),
}


@dataclass(slots=True)
class _File:
    layer: int
    number: int
    size_bytes: int


@dataclass(slots=True)
class _Link:
    layer: int
    target: str


@dataclass(slots=True)
class _Folder:
    layer: int
    """The latest layer that has it, or anything in it."""
    mode: int = 0o755
    emptied_in: int = 0
    children: dict[str, "_File | _Link | _Folder"] = field(default_factory=dict)


class _Refused(Exception):
    """Says what is wrong with the current entry."""


def _split(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise _Refused("has .. in its path")
    if any(part.startswith(_WHITEOUT) for part in parts[:-1]):
        raise _Refused("is inside a whiteout")
    _check_path(parts)
    return parts


def _check_path(parts: list[str]) -> None:
    names = [os.fsencode(part) for part in parts]
    path = b"/".join(names)
    if len(names) > _MAX_DEPTH or len(path) > _MAX_PATH_BYTES or b"\0" in path:
        raise _Refused("has a path that is too long, too deep or not valid")
    if any(len(name) > _MAX_NAME_BYTES for name in names):
        raise _Refused("has a name that is too long")


def _is_left_out(entry: tarfile.TarInfo, path: str) -> bool:
    if entry.isfifo():
        return path.startswith(("dev/", "run/"))
    return entry.ischr() and _USUAL_DEVICES.get(path) == (entry.devmajor, entry.devminor)


class Tree:
    def __init__(self, contents: Path, allowance: Allowance) -> None:
        """`contents` is an empty folder, on the same file system as the tree will be."""
        self._contents = contents
        self._allowance = allowance
        self._root = _Folder(0)
        self._layer = 0
        self._entries = 0

    def add(self, layer: Layer) -> None:
        self._layer += 1
        for entry in layer.entries():
            try:
                self._count()
                self._add_entry(entry, layer)
            except _Refused as reason:
                raise BuildError(f"{entry.name[:200]!r} {reason}") from None

    def write(self, root: Path) -> None:
        """Makes the folder `root`. Everything in it belongs to this user, who can also delete it."""
        self._write(self._root, os.fspath(root))

    def _count(self) -> None:
        self._entries += 1
        if self._entries > _MAX_ENTRIES:
            raise _Refused(f"is over the limit of {_MAX_ENTRIES:,} files")

    def _add_entry(self, entry: tarfile.TarInfo, layer: Layer) -> None:
        parts = _split(entry.name)
        if not parts and not entry.isdir():
            raise _Refused("would replace the root folder")
        if not parts or _is_left_out(entry, "/".join(parts)):
            return
        name = parts.pop()
        folder, place = self._enter(parts, make=True)
        _check_path([*place, name])
        if name == _OPAQUE:
            self._empty(folder)
        elif name.startswith(_WHITEOUT):
            self._white_out(folder, name.removeprefix(_WHITEOUT))
        elif entry.isdir():
            self._add_folder(folder, name, entry.mode)
        elif entry.isreg():
            folder.children[name] = self._store(entry, layer)
        elif entry.issym():
            folder.children[name] = self._link(place, entry.linkname)
        elif entry.islnk():
            folder.children[name] = self._hard_link(place, entry.linkname)
        else:
            raise _Refused("is a device, a FIFO or another special file")

    def _enter(self, parts: list[str], make: bool) -> tuple[_Folder, list[str]]:
        """The folder at `parts`, and its real path. It follows only a link such as lib -> usr/lib."""
        folders, place = [self._root], list[str]()
        pending = [(part, make) for part in reversed(parts)]
        links = 0
        while pending:
            part, may_make = pending.pop()
            node = folders[-1].children.get(part)
            if node is None and may_make:
                self._count()
                self._allowance.spend(0)
                node = folders[-1].children[part] = _Folder(self._layer)
            if part == ".." and place:
                del folders[-1], place[-1]
            elif isinstance(node, _Folder):
                node.layer = self._layer if make else node.layer
                folders.append(node)
                place.append(part)
            elif not isinstance(node, _Link):
                raise _Refused(f"leads through {part!r}, which is not a folder of the image")
            elif node.target.startswith("/") or (links := links + 1) > _MAX_LINKS:
                raise _Refused(f"leads through the link {part!r} to {node.target[:200]!r}")
            else:
                pending += [(p, False) for p in reversed(node.target.split("/")) if p not in ("", ".")]
        return folders[-1], place

    def _white_out(self, folder: _Folder, name: str) -> None:
        """A whiteout removes only what earlier layers made, wherever it stands in its own."""
        if name in ("", ".", ".."):
            raise _Refused("is a whiteout that names no file")
        node = folder.children.get(name)
        if node and node.layer < self._layer:
            del folder.children[name]
        elif isinstance(node, _Folder):
            self._empty(node)

    def _empty(self, folder: _Folder) -> None:
        if folder.emptied_in == self._layer:
            return
        folder.emptied_in = self._layer
        folder.children = {name: node for name, node in folder.children.items() if node.layer == self._layer}
        for node in folder.children.values():
            if isinstance(node, _Folder):
                self._empty(node)

    def _add_folder(self, parent: _Folder, name: str, mode: int) -> None:
        folder = parent.children.get(name)
        if not isinstance(folder, _Folder):
            folder = parent.children[name] = _Folder(self._layer)
        folder.layer, folder.mode = self._layer, mode & 0o755 | 0o700

    def _store(self, entry: tarfile.TarInfo, layer: Layer) -> _File:
        path = self._contents / str(self._entries)
        with path.open("xb") as file:
            file.writelines(layer.content())
        # No set-user-ID bit, and nothing that another user of the host could change.
        path.chmod(entry.mode & 0o755 | 0o600)
        time = int(entry.mtime) if 0 <= entry.mtime <= _MAX_TIME else 0
        os.utime(path, (time, time))
        return _File(self._layer, self._entries, entry.size)

    def _link(self, place: list[str], target: str) -> _Link:
        """An absolute target is usual, and means a path in the image. Whoever reads the tree must know."""
        if not target or "\0" in target or len(os.fsencode(target)) > _MAX_PATH_BYTES:
            raise _Refused("is a link whose target is not valid")
        path = target.lstrip("/") if target.startswith("/") else posixpath.join(*place, target)
        if posixpath.normpath(path).split("/")[0] == "..":
            raise _Refused(f"is a link to {target[:200]!r}, outside the image")
        return _Link(self._layer, target)

    def _hard_link(self, place: list[str], target: str) -> _File | _Link:
        try:
            *parents, name = _split(target) or [""]
            node = self._enter(parents, make=False)[0].children.get(name)
        except _Refused:
            node = None
        if isinstance(node, _File):
            self._allowance.spend(node.size_bytes // _HARD_LINK_DISCOUNT)
            return replace(node, layer=self._layer)
        if isinstance(node, _Link):
            return self._link(place, node.target)
        raise _Refused(f"is a hard link to {target[:200]!r}, which is not a file of the image")

    def _write(self, folder: _Folder, path: str) -> None:
        os.mkdir(path, 0o700)
        for name, node in folder.children.items():
            if isinstance(node, _Folder):
                self._write(node, f"{path}/{name}")
            elif isinstance(node, _Link):
                os.symlink(node.target, f"{path}/{name}")
            else:
                os.link(f"{self._contents}/{node.number}", f"{path}/{name}")
        os.chmod(path, folder.mode)
