"""The asyncio runtime. It never blocks the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from typing import TYPE_CHECKING, TypeVar

from . import _answer, _wire
from ._channel import GONE, Channel, Frame, LocalConversation
from ._errors import SandboxError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ._options import OutputHandler, Tools
    from ._result import SandboxInfo

_T = TypeVar("_T")
_READ_MAX_BYTES = 1 << 18


class _Conversation(LocalConversation):
    def __init__(self, channel: Channel, info: SandboxInfo, reuse: Callable[[Channel], None]) -> None:
        channel.socket.setblocking(False)
        super().__init__(ASYNCIO, channel, info, reuse)
        self._sending = asyncio.Lock()  # keeps an interrupt out of the middle of a large frame
        self._users = 0
        self._closed = False

    async def send(self, kind: int, parts: _wire.Parts) -> None:
        pieces = _wire.frame(kind, parts)
        async with self._sending:
            with self._using_socket():
                for piece in pieces:
                    await asyncio.get_running_loop().sock_sendall(self._channel.socket, piece)

    async def close(self) -> None:
        self._closed = True
        self._channel.hang_up()
        self._close_if_unused()

    async def _receive(self) -> Frame:
        reader, loop = self._channel.read_frame(), asyncio.get_running_loop()
        with self._using_socket():
            try:
                wanted = next(reader)
                while data := await loop.sock_recv(self._channel.socket, min(abs(wanted), _READ_MAX_BYTES)):
                    wanted = reader.send(data)
            except StopIteration as done:
                frame: Frame = done.value
                return frame
        raise SandboxError(GONE)

    @contextlib.contextmanager
    def _using_socket(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        except (OSError, ValueError):
            raise SandboxError(GONE) from None
        finally:
            self._users -= 1
            self._close_if_unused()

    def _close_if_unused(self) -> None:
        """A task that is waiting on a descriptor never wakes if it is closed, so the last user closes it."""
        if self._closed and not self._users:
            self._channel.close()


class _Event(asyncio.Event):
    async def wait_for(self, seconds: float) -> bool:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self.wait(), seconds)
        return self.is_set()


class AsyncioRuntime:
    """A `Runtime`; see _provider.py."""

    lock = asyncio.Lock
    event = _Event
    converse = _Conversation

    def caller(self) -> object:
        return asyncio.current_task()

    async def call_blocking(self, function: Callable[[], _T]) -> _T:
        return await asyncio.to_thread(function)

    async def call_handler(self, on_output: OutputHandler, stream: str, text: str) -> None:
        if inspect.isawaitable(outcome := on_output(stream, text)):
            await outcome

    async def call_tool(self, tools: Tools | None, request: bytes) -> bytes:
        """A tool that is not async runs in a thread, so that it cannot hold up the loop."""
        try:
            call = _answer.tool_call(tools, request)
            value = call() if inspect.iscoroutinefunction(call) else await asyncio.to_thread(call)
            return _answer.tool_value(await value if inspect.isawaitable(value) else value)
        except Exception as error:
            return _answer.tool_error(error)


ASYNCIO = AsyncioRuntime()
