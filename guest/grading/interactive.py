"""Joins a program's stdin and stdout to the other run of a pair.

File descriptor 1 becomes a temporary file. When the program needs input that has not come yet, what it has
flushed goes to the other side, whose turn it then is. So, as over a pipe, output that is not flushed does not
arrive. If both sides wait with nothing to say, the interactor reads the end of the file.

A message is `_OPEN` or `_CLOSED`, then the bytes as Latin-1.
"""

import builtins
import io
import os
import sys

from .. import atexit, channel, folders, host, program, values
from . import peer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from ..program import Program, Steps

_OPEN, _CLOSED = "o", "c"
_VERDICT_KEY = "application/vnd.hutch.verdict"  # python/hutch/_batch/judges.py reads it
_read, _open, _exit = os.read, io.open, os._exit


class _Connection:
    def __init__(self, is_interactor: bool) -> None:
        path = f"{folders.temporary}/.stdout"
        self._transcript = None if is_interactor else os.dup(1)
        self._unsent = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        os.unlink(path)
        os.dup2(self._unsent, 1)
        self._received, self._at = b"", 0
        self._has_input_ended = self._has_said_closed = False
        self._last_heard_nothing = False
        self.has_read_the_end = False

    def take_turn(self, state: str) -> None:
        output = os.pread(self._unsent, os.fstat(self._unsent).st_size, 0)
        os.ftruncate(self._unsent, 0)
        if self._transcript is not None and output:
            with _open(self._transcript, "wb", closefd=False) as transcript:
                transcript.write(output)
        if self._last_heard_nothing and not output and self._transcript is None:
            self._has_input_ended = True  # the interactor ends a deadlock
            return
        self.hear(state + output.decode("latin-1"))

    def hear(self, message: str) -> None:
        try:
            answer = peer.exchange(message)
        except peer.PeerError:
            answer = _CLOSED
        self._received, self._at = self._received[self._at :] + answer[1:].encode("latin-1", "replace"), 0
        self._last_heard_nothing = not answer[1:]
        self._has_input_ended |= not answer.startswith(_OPEN)

    def read(self, size: int) -> bytes:
        while self._at == len(self._received) and not self._has_input_ended:
            self.take_turn(_OPEN)
        data = self._received[self._at : self._at + size]
        self._at += len(data)
        self.has_read_the_end |= size > 0 and not data
        return data

    def close(self) -> None:
        if host.is_reachable() and not self._has_said_closed:
            self._has_said_closed, self._last_heard_nothing = True, False
            self.take_turn(_CLOSED)


class _Input(io.RawIOBase):
    name, mode = "<stdin>", "rb"

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: "Any") -> int:
        data = self._connection.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _install(connection: _Connection) -> None:
    """Contest programs also read with `os.read(0, n)` and `open(0)`, and leave with `os._exit`."""

    def open_file(file: "Any", mode: str = "r", *args: "Any", **kwargs: "Any") -> "Any":
        if file not in (0, "/dev/stdin"):
            return _open(file, mode, *args, **kwargs)
        buffer = io.BufferedReader(_Input(connection))
        return buffer if "b" in mode else io.TextIOWrapper(buffer, "utf-8", "surrogateescape")

    def leave(code: int) -> "NoReturn":
        connection.close()
        _exit(code)

    def close() -> None:
        program.flush_streams()
        connection.close()

    vars(builtins)["open"] = vars(io)["open"] = open_file
    vars(os).update(read=lambda fd, size: _read(fd, size) if fd else connection.read(size), _exit=leave)
    vars(sys)["__stdin__"] = sys.stdin = open_file(0)
    vars(sys)["_hutch_stdout"] = sys.stdout  # collecting it would close the descriptor
    vars(sys)["__stdout__"] = sys.stdout = _open(
        1, "w", encoding="utf-8", errors="surrogateescape", closefd=False
    )
    atexit.register(close)


def run(job: "Program", request: channel.Record, is_interactor: bool) -> "Steps[None]":
    connection = _Connection(is_interactor)
    _install(connection)
    if not is_interactor:
        yield from job.run(request)
        return
    connection.hear("")
    error = yield from job.execute(request)
    code = error.code if isinstance(error, SystemExit) else None
    is_broken = error is not None and not isinstance(error, SystemExit)
    verdict = {
        "code": code if code is None or isinstance(code, (int, float)) else 1,
        "is_broken": is_broken and not connection.has_read_the_end,
        "has_raised": is_broken,
    }
    host.control.send(channel.DISPLAY, values.encode({_VERDICT_KEY: verdict}))
    if error is not None and not isinstance(code, (int, float)):
        yield from job.fail(error, False)
    job.exit_code = 0
