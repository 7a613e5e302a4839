"""The standard streams: input as a file, and a session's streams after a snippet has closed them."""

import _io
import os
import sys

from . import channel, folders, gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A session keeps copies of its stdout and stderr here. Both numbers are free once a cell is ready.
COPY_FDS = {1: channel.GUEST_PACKETS_FD, 2: channel.GUEST_SPOOL_FD}
_TEMPORARY_FILE_MAX_BYTES = 32 << 20


class _Stream:
    """One of Python's own three streams. It is reopened in place, since log handlers refer to it."""

    def __init__(self, text: "Any") -> None:
        self.text, self._buffer = text, text.buffer
        self._raw = getattr(self._buffer, "raw", self._buffer)
        self.fd, self._name, self._mode = self._raw.fileno(), self._raw.name, self._raw.mode
        self._settings = text.encoding, text.errors, "\n", text.line_buffering, text.write_through

    def reopen(self) -> None:
        if self.fd == 0:  # even `__init__` would not make the old one forget that it could not seek
            self._raw = _io.FileIO(0, closefd=False)
        self._raw.__init__(self.fd, self._mode, closefd=False)
        self._raw.name = self._name
        vars(self._raw).pop("__IOBase_closed", None)  # `flush` goes by this
        if self._buffer is not self._raw:
            self._buffer.__init__(self._raw)
        self.text.__init__(self._buffer, *self._settings)


def notice_new_stdin() -> None:
    """`sys.stdin` remembers that its descriptor was a pipe, and would refuse to seek."""
    if _is_open(sys.__stdin__):
        _Stream(sys.__stdin__).reopen()
        gc.freeze()  # or its finalizer would count as the program's, and cost the run a full teardown


def input_file(data: bytes) -> int | None:
    """A read-only descriptor of a nameless file that holds `data`. None if there is no room for one."""
    try:
        try:
            fd = os.memfd_create("stdin")
        except (AttributeError, OSError):  # under wasm, or with no cgroup
            return _temporary_file(data)
        return _fill(fd, f"/proc/self/fd/{fd}", data)
    except OSError:
        return None


def _temporary_file(data: bytes) -> int | None:
    """This counts towards `disk`, so it must leave most of that to the program."""
    space = os.statvfs(folders.temporary)
    if len(data) > min(space.f_bavail * space.f_frsize // 4, _TEMPORARY_FILE_MAX_BYTES):
        return None
    path = f"{folders.temporary}/stdin-{os.urandom(8).hex()}"
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
    try:
        return _fill(fd, path, data)
    finally:
        os.unlink(path)


def _fill(fd: int, path: str, data: bytes) -> int:
    with _io.BufferedWriter(_io.FileIO(fd, "w")) as file:
        file.write(data)
        file.flush()
        return os.open(path, os.O_RDONLY)


def _is_open(stream: "Any") -> bool:
    try:
        return stream is not None and not getattr(stream, "closed", False)
    except Exception:  # as after `detach`
        return False


def _is_open_fd(fd: int) -> bool:
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


def _move_to_stdin(fd: int) -> None:
    if fd == 0:
        os.set_inheritable(0, True)
    else:
        os.dup2(fd, 0)
        os.close(fd)


class SessionStreams:
    def __init__(self) -> None:
        self._own = {"stdout": _Stream(sys.__stdout__), "stderr": _Stream(sys.__stderr__)}
        self._in_use: list[object] = []
        self._has_input_file = False
        for fd, copy in COPY_FDS.items():
            os.dup2(fd, copy)
            os.set_inheritable(copy, False)

    def begin_snippet(self, data: bytes | None) -> None:
        # A wrapper of `sys.stdout.buffer` closes it when dropped, so keep one until the snippet is over.
        self._in_use = [getattr(sys, name, None) for name in self._own]
        fd = None if data is None else input_file(data)
        self._has_input_file = fd is not None
        if fd is not None:
            _move_to_stdin(fd)
        source: Any = _io.BytesIO(data or b"") if fd is None else _io.open(0, "rb", closefd=False)
        sys.stdin = _io.TextIOWrapper(source, encoding="utf-8")

    def end_snippet(self) -> None:
        """Undo any closing. A stream that was redirected to something still open stays so."""
        self._in_use.clear()
        try:
            if self._has_input_file or not _is_open_fd(0):
                _move_to_stdin(os.open(os.devnull, os.O_RDONLY))
            for name, stream in self._own.items():
                self._restore(name, stream)
        except OSError:
            pass  # the snippet has closed the copies too, or used up the descriptors

    def _restore(self, name: str, stream: _Stream) -> None:
        if not _is_open_fd(stream.fd):
            os.dup2(COPY_FDS[stream.fd], stream.fd)
        if not _is_open(stream.text):
            stream.reopen()
        if not _is_open(getattr(sys, name, None)):
            setattr(sys, name, stream.text)
