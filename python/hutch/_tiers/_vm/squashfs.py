"""Write a Tree as a read-only disk."""

import contextlib
import os
import shutil
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping

from hutch._errors import SandboxError, UnavailableError
from hutch._tiers._vm.tree import Entry, Tree

# Uncompressed: the host's page cache shares one copy between all guests, and none spends time unpacking.
_FLAGS = ["-tar", "-noappend", "-quiet", "-no-progress", "-no-xattrs", "-no-fragments", "-exit-on-error"]
_FLAGS += [
    "-noI",
    "-noD",
    "-b",
    "32768",
    "-mem",
    "64M",
    "-root-mode",
    "755",
    "-root-uid",
    "0",
    "-root-gid",
    "0",
]


def find_tool() -> str:
    tool = shutil.which("mksquashfs") or shutil.which("mksquashfs", path="/usr/bin:/usr/sbin:/sbin")
    if tool is None:
        raise UnavailableError("the microvm tier needs mksquashfs 4.5 or later: apt install squashfs-tools")
    return tool


def write(tree: Tree, fd: int, owners: Mapping[str, int] | None = None) -> None:
    """`owners` names the top-level folders that an overlay will show, and the guests' user for each."""
    command = [find_tool(), "-", f"/proc/self/fd/{fd}", *_FLAGS]
    with tempfile.TemporaryFile() as log:
        tool = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, pass_fds=[fd])
        # If the tool stops reading, its own message says why.
        with contextlib.suppress(BrokenPipeError), tool, tarfile.open(fileobj=tool.stdin, mode="w|") as tar:
            for name, entry in tree:
                _append(tar, name.lstrip("/"), entry, (owners or {}).get(name.split("/")[1], 0))
        if tool.wait() != 0:
            log.seek(0)
            reason = log.read(500).decode(errors="replace").strip()
            raise SandboxError(f"mksquashfs could not build the microVM's disk: {reason}")


def _append(tar: tarfile.TarFile, name: str, entry: Entry, owner: int) -> None:
    if not name:
        return
    member = tarfile.TarInfo(name)
    member.mtime = min(max(int(entry.status.st_mtime), 0), 2**32 - 1)  # kept, or every .pyc would be stale
    member.mode = _guest_mode(entry, is_overlay=owner > 0)
    kind = stat.S_IFMT(entry.status.st_mode)
    is_readable = bool(member.mode & stat.S_IROTH)
    if owner and (is_readable or kind == stat.S_IFLNK):
        member.uid = member.gid = owner
        member.mode = entry.status.st_mode & 0o777
    if kind == stat.S_IFDIR:
        member.type = tarfile.DIRTYPE
    elif kind == stat.S_IFLNK:
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry.source)
    elif kind != stat.S_IFREG:
        return  # a socket, FIFO or device means nothing to another kernel
    elif is_readable:
        _append_file(tar, member, entry)
        return
    tar.addfile(member)


def _append_file(tar: tarfile.TarFile, member: tarfile.TarInfo, entry: Entry) -> None:
    with open(os.open(entry.source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        # Whoever can write to a mounted folder could swap in a link to a file that only we can read.
        if not os.path.samestat(status, entry.status):
            raise SandboxError(f"{entry.source} was replaced while the microVM's disk was being built")
        member.size = status.st_size
        tar.addfile(member, file)


def _guest_mode(entry: Entry, is_overlay: bool = False) -> int:
    """The access that a container's guest would have. It is `nobody` under root, or else the user."""
    if os.geteuid() != 0:
        return sum(bit for bit in (os.R_OK, os.X_OK) if os.access(entry.source, bit)) * 0o111
    needed = os.R_OK | os.X_OK if stat.S_ISDIR(entry.top.st_mode) else os.R_OK
    # As in a container: if only its owner may read the top folder, the guest gets that owner's access.
    as_owner = (
        is_overlay or entry.top.st_mode & needed != needed
    ) and entry.status.st_uid == entry.top.st_uid
    return (entry.status.st_mode >> (6 if as_owner else 0) & (os.R_OK | os.X_OK)) * 0o111
