"""Pseudo-terminals, for background processes."""

import errno
import os

from .loop import Request

END_OF_INPUT = b"\x04"  # Ctrl-D
_TIOCSWINSZ = 0x5414


def resize(fd: int, request: Request) -> None:
    import fcntl

    if fd < 0 or not os.isatty(fd):
        raise OSError(errno.ENOTTY, "")
    size = (request.integer("rows") or 24) | (request.integer("columns") or 80) << 16
    fcntl.ioctl(fd, _TIOCSWINSZ, size.to_bytes(8, "little"))


def open_ends(request: Request, ends: list[int]) -> None:
    """Adds what three pipes would: a reading and a writing end for stdin, for stdout and for stderr."""
    ends += reversed(os.openpty())
    resize(ends[1], request)
    for each in (ends[1], ends[0]):
        ends.append(os.dup(each))
    ends.append(os.open(os.devnull, os.O_RDONLY))  # stderr comes mixed into stdout
    ends.append(os.dup(ends[0]))
