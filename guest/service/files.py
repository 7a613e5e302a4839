"""File operations, with the guest's own view of paths and links."""

import errno
import os
import stat

from .. import channel, folders
from .loop import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

    from .loop import Operations, Waiting

_ENTRIES_MAX = 200_000  # more would not fit in an answer
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def _path(request: Request, name: str = "path") -> bytes:
    return folders.resolve(request.get(name, b"."))


def _open(path: bytes, flags: int) -> int:
    """A FIFO or a device could block the service for ever."""
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    if not stat.S_ISREG(mode := os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.ENXIO, "")
    return fd


def _read_file(request: Request) -> None:
    most, offset = request.integer("file_bytes"), request.integer("offset")
    with open(_open(_path(request), os.O_RDONLY), "rb") as file:
        if "size" not in request.fields and os.fstat(file.fileno()).st_size - offset > most:
            raise OSError(errno.EFBIG, "")
        if offset:
            file.seek(offset)
        parts = []
        while most and (part := file.read(min(most, 1 << 20))):
            parts.append(part)
            most -= len(part)
    request.send(channel.FILE, b"file\0", *parts)


def _write_file(request: Request) -> None:
    path = os.path.realpath(_path(request))
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except FileExistsError:  # a file stands where a folder is needed
        raise OSError(errno.ENOTDIR, "") from None
    if request.is_set("append"):
        _write(path, os.O_CREAT | os.O_APPEND, request)
    elif not os.path.lexists(path):
        _write_new(path, request)
    else:
        os.close(_open(path, os.O_WRONLY))  # for its errors
        _replace(path, request)


def _write(path: bytes, flags: int, request: Request) -> None:
    with open(_open(path, os.O_WRONLY | flags), "wb") as file:
        if request.is_set("gzip"):
            _unpack(request.get("data"), file)
        else:
            file.write(request.get("data"))


def _unpack(data: bytes, file: "BinaryIO") -> None:
    import gzip
    import io
    import zlib

    try:
        with gzip.open(io.BytesIO(data)) as packed:
            while part := packed.read(1 << 20):
                file.write(part)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise OSError(errno.EBADMSG, "") from None


def _write_new(path: bytes, request: Request) -> None:
    try:
        _write(path, os.O_CREAT | os.O_EXCL, request)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EBADMSG) and os.path.exists(path):
            os.unlink(path)
        raise


def _replace(path: bytes, request: Request) -> None:
    """The new file is renamed into place, so that a full disk does not cost the old one."""
    old = os.stat(path)
    if old.st_nlink > 1 or not os.access(os.path.dirname(path), os.W_OK):
        _write(path, os.O_TRUNC, request)
        return
    partial = b"%b/.hutch-partial-%d" % (os.path.dirname(path), request.number)
    _write_new(partial, request)
    os.chmod(partial, stat.S_IMODE(old.st_mode))
    os.replace(partial, path)


def _list_files(request: Request) -> "Waiting":
    """It yields after each folder, so that a walk of a large tree can be cancelled."""
    top, unlisted = _path(request), [b""]
    while unlisted:
        folder = unlisted.pop()
        try:
            entries = list(os.scandir(os.path.join(top, folder)))
        except OSError:
            if not folder:
                raise
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                unlisted.append(b"%b%b/" % (folder, entry.name))
            elif entry.is_file(follow_symlinks=False):
                request.send(channel.FILE, b"%b%b\0" % (folder, entry.name))
        yield 1.0  # a time long past


def _kind(about: os.stat_result) -> str:
    return _KINDS.get(stat.S_IFMT(about.st_mode), "other")


def _describe(path: bytes, about: os.stat_result) -> dict[str, object]:
    is_link = os.path.islink(path)
    return {
        "name": os.path.basename(os.path.normpath(path)).decode(errors="surrogateescape"),
        "kind": _kind(about),
        "size": about.st_size,
        "mode": stat.S_IMODE(about.st_mode),
        "modified": about.st_mtime,
        "target": os.fsdecode(os.readlink(path)) if is_link else None,
        "target_kind": _kind(os.stat(path)) if is_link and os.path.exists(path) else None,
    }


def _stat(request: Request) -> None:
    """It follows a link, unless that leads nowhere."""
    path = _path(request)
    request.send_value(_describe(path, os.stat(path) if os.path.exists(path) else os.lstat(path)))


def _real_path(request: Request) -> None:
    request.send_value({"path": os.path.realpath(_path(request)).decode(errors="surrogateescape")})


def _list_dir(request: Request) -> "Waiting":
    found: list[dict[str, object]] = []
    yield from _add_entries(found, _path(request), "", request.integer("depth") or 1)
    request.send_value(found)


def _add_entries(found: list[dict[str, object]], folder: bytes, prefix: str, depth: int) -> "Waiting":
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name = prefix + entry.name.decode(errors="surrogateescape")
        try:
            found.append({**_describe(entry.path, entry.stat(follow_symlinks=False)), "name": name})
            if depth > 1 and entry.is_dir(follow_symlinks=False):
                yield 1.0  # as in _list_files
                yield from _add_entries(found, entry.path, f"{name}/", depth - 1)
        except (FileNotFoundError, PermissionError):
            continue  # it was removed meanwhile, or is a folder that cannot be read
        if len(found) > _ENTRIES_MAX:
            raise OSError(errno.EOVERFLOW, "")


def _remove(path: bytes, is_recursive: bool) -> None:
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    for name in os.listdir(path) if is_recursive else ():
        _remove(os.path.join(path, name), True)
    os.rmdir(path)


def _rename(request: Request) -> None:
    old, new = _path(request), _path(request, "to")
    try:
        os.rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move(old, new)


def _move(old: bytes, new: bytes) -> None:
    """Each writable folder is a mount of its own, and Linux renames nothing from one mount to another."""
    import shutil

    is_folder = stat.S_ISDIR(os.lstat(old).st_mode)
    if os.path.isdir(new) and not os.path.islink(new):
        if not is_folder:
            raise OSError(errno.EISDIR, "")
        os.rmdir(new)
    elif is_folder and os.path.lexists(new):
        raise OSError(errno.ENOTDIR, "")
    shutil.move(os.fsdecode(old), os.fsdecode(new))


OPERATIONS: "Operations" = {
    "read_file": _read_file,
    "write_file": _write_file,
    "list_files": _list_files,
    "list_dir": _list_dir,
    "stat": _stat,
    "real_path": _real_path,
    "make_dir": lambda request: os.makedirs(_path(request), exist_ok=True),
    "remove": lambda request: _remove(_path(request), request.is_set("recursive")),
    "rename": _rename,
}
