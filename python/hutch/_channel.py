"""One connection to a supervisor. It carries one job at a time, and closing it ends that job."""

from __future__ import annotations

import abc
import contextlib
import socket
import threading
from typing import TYPE_CHECKING

from . import _wire
from ._answer import Answer
from ._errors import SandboxError

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from ._options import OutputHandler, Tools
    from ._provider import Runtime
    from ._result import SandboxInfo

_HEADER_BYTES = _wire.FRAME_HEADER.size
_CHUNK_BYTES = 1 << 16
GONE = "the Sandbox was closed, or its supervisor died"

Frame = tuple[int, bytes, bytes]  # kind, a file's path, body


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.job = 0  # that of the latest frame
        self._unread = b""
        self._sending = threading.Lock()

    def hang_up(self) -> None:
        """Unlike closing, this wakes a blocked reader, and works even if a forked child has the socket."""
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
        """Parse one frame without doing I/O: yield the most bytes to read, and be sent what was read.

        A negative count says that all of those bytes are needed, so the reader may wait for them.
        """
        while len(self._unread) < _HEADER_BYTES:
            self._unread += yield _CHUNK_BYTES
        size, self.job, kind = _wire.FRAME_HEADER.unpack_from(self._unread)
        end = _HEADER_BYTES + size
        # A file's path is split off first, so that its content need not be copied again later.
        while kind == _wire.FILE and len(self._unread) < end and self._unread.find(0, _HEADER_BYTES) < 0:
            self._unread += yield _CHUNK_BYTES
        body, self._unread = self._unread[_HEADER_BYTES:end], self._unread[end:]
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


class LocalConversation(abc.ABC):
    """A `Conversation` over a channel; see _provider.py. Each runtime supplies the sending and receiving."""

    session_name = ""

    def __init__(
        self, runtime: Runtime, channel: Channel, info: SandboxInfo, reuse: Callable[[Channel], None]
    ) -> None:
        self._runtime, self._channel, self.info, self._reuse = runtime, channel, info, reuse

    @abc.abstractmethod
    async def send(self, kind: int, parts: _wire.Parts) -> None: ...

    @abc.abstractmethod
    async def _receive(self) -> Frame: ...

    async def answer(self, on_output: OutputHandler | None, tools: Tools | None) -> Answer:
        answer = Answer()
        while True:
            kind, name, body = await self._receive()
            if kind == _wire.TOOL_CALL:
                await self.send(_wire.TOOL_REPLY, [await self._runtime.call_tool(tools, body)])
                continue
            if on_output:
                for stream, text in answer.texts(kind, body):
                    await self._runtime.call_handler(on_output, stream, text)
            if answer.take(kind, name, body):
                return answer

    async def answer_pair(self) -> list[Answer]:
        answers, unfinished = [Answer(), Answer()], 2
        while unfinished:
            frame = await self._receive()
            unfinished -= answers[self._channel.job].take(*frame)
        return answers

    async def release(self) -> None:
        self._reuse(self._channel)
