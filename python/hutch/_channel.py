"""One connection to a supervisor. It carries one job at a time, and closing it ends that job."""

import contextlib
import socket
import threading
from collections.abc import Generator
from typing import Any

from . import _answer, _wire
from ._answer import Answer
from ._errors import SandboxError
from ._options import OutputHandler, Tools

_CHUNK_BYTES = 1 << 16
_PATH_MAX_BYTES = 1025
GONE = "the Sandbox was closed, or its supervisor died"

Frame = tuple[int, bytes, bytes]  # kind, a file's path, body


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unread = b""
        self._sending = threading.Lock()

    def hang_up(self) -> None:
        """Unlike closing, this wakes a reader, and works though a forked child holds the socket too."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        self.socket.close()

    def send(self, kind: int, parts: _wire.Parts) -> None:
        pieces = _wire.frame(kind, parts)
        try:
            with self._sending:
                for piece in pieces:
                    self.socket.sendall(piece, socket.MSG_NOSIGNAL)
        except OSError:
            raise SandboxError(GONE) from None

    def read_frame(self) -> Generator[int, bytes, Frame]:
        """Yields how many bytes it wants at most, negated if it needs them all, and is sent some."""
        while len(self._unread) < _wire.HEADER.size:
            self._unread += yield _CHUNK_BYTES
        size, _, kind = _wire.HEADER.unpack_from(self._unread)
        end = _wire.HEADER.size + size
        while kind == _wire.FILE and len(self._unread) < min(end, _wire.HEADER.size + _PATH_MAX_BYTES):
            self._unread += yield _CHUNK_BYTES
        body, self._unread = self._unread[_wire.HEADER.size : end], self._unread[end:]
        missing, name = size - len(body), b""
        if kind == _wire.FILE:
            name, _, body = body.partition(b"\0")
        parts = [body]
        while missing:
            parts.append((yield -missing))
            missing -= len(parts[-1])
        return kind, name, b"".join(parts)

    def receive(self) -> Frame:
        reader = self.read_frame()
        try:
            wanted = next(reader)
            while data := self.socket.recv(abs(wanted), socket.MSG_WAITALL if wanted < 0 else 0):
                wanted = reader.send(data)
        except StopIteration as done:
            frame: Frame = done.value
            return frame
        except OSError:
            pass
        raise SandboxError(GONE)

    def await_answer(self, on_output: OutputHandler | None = None, tools: Tools | None = None) -> Answer:
        answer = Answer()
        while True:
            kind, name, body = self.receive()
            if kind == _wire.TOOL_CALL:
                self.send(_wire.TOOL_REPLY, [use_tool(tools, body)])
                continue
            if on_output:
                for stream, text in answer.texts(kind, body):
                    on_output(stream, text)
            if answer.take(kind, name, body):
                return answer


def use_tool(tools: Tools | None, request: bytes) -> bytes:
    try:
        value = _answer.tool_call(tools, request)()
        return _answer.tool_value(_wait_for(value) if hasattr(value, "__await__") else value)
    except Exception as error:
        return _answer.tool_error(error)


def _wait_for(awaitable: Any) -> Any:
    """In a thread of its own, since the caller's may be running an event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, wait()).result()
