"""`forward`: a port on the caller's loopback, whose connections are carried to a port of the guest.

Every byte crosses as an operation that the caller starts, so the guest can open nothing in return.
"""

from __future__ import annotations

import contextlib
import socket
import threading
from typing import TYPE_CHECKING, Any

from ._blocking import finish
from ._errors import HutchError, OptionError
from ._options import operation_fields
from ._process import guest_fields

if TYPE_CHECKING:
    import asyncio
    from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

    from ._workspace import WorkspaceCore

_HOST = "127.0.0.1"
_CHUNK_BYTES = 1 << 18
_WAIT_S = 30
_CONNECTIONS_MAX = 64  # more wait to be accepted
_ENDS_CONNECTION = (HutchError, OSError)


class _GuestConnection:
    def __init__(self, session: WorkspaceCore) -> None:
        self._session = session
        self._number: int | None = None

    async def _ask(self, operation: str, **fields: object) -> Any:
        return await self._session._perform(operation, operation_fields(connection=self._number, **fields))

    async def open(self, port: int) -> None:
        self._number = guest_fields((await self._ask("connect", port=port)).value, connection=int)[
            "connection"
        ]

    async def copy_in(self, read: Callable[[], Awaitable[bytes]]) -> None:
        """If the guest stops reading, its answer may still be on its way. If the caller fails, all ends."""
        try:
            while data := await read():
                await self._ask("send", data=data)
            await self._ask("send", end=True)
        except HutchError:
            pass
        except OSError:
            await self.close()

    async def copy_out(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        while True:
            result = await self._ask("receive", wait=_WAIT_S)
            await write(result.stdout_bytes)
            if guest_fields(result.value, ended=bool)["ended"]:
                return

    async def close(self) -> None:
        if self._number is not None:
            with contextlib.suppress(HutchError):
                await self._ask("disconnect")


def _listen(port: int, local_port: int) -> socket.socket:
    if not isinstance(port, int) or not 0 < port < 65536:
        raise OptionError("port: give a whole number from 1 to 65535")
    return socket.create_server((_HOST, local_port))


def _hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)


class _Threads:
    """Carries each connection with two threads."""

    def __init__(self, session: WorkspaceCore, port: int, listener: socket.socket) -> None:
        self._session, self._port, self._listener = session, port, listener
        self._open: dict[socket.socket, _GuestConnection] = {}
        self._room = threading.Semaphore(_CONNECTIONS_MAX)
        self._is_closed = False
        self._acceptor = self._in_thread(self._accept)

    @staticmethod
    def _in_thread(function: Callable[..., object], *arguments: object) -> threading.Thread:
        thread = threading.Thread(target=function, args=arguments, name="hutch-forward", daemon=True)
        thread.start()
        return thread

    def _accept(self) -> None:
        while self._room.acquire() and not self._is_closed:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                self._room.release()
                continue
            self._open[connection] = _GuestConnection(self._session)
            self._in_thread(self._carry, connection)

    def _carry(self, connection: socket.socket) -> None:
        async def read() -> bytes:
            return connection.recv(_CHUNK_BYTES)

        async def write(data: bytes) -> None:
            connection.sendall(data)

        guest = self._open[connection]
        with connection:
            with contextlib.suppress(*_ENDS_CONNECTION):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                finish(guest.open(self._port))
                sender = self._in_thread(finish, guest.copy_in(read))
                finish(guest.copy_out(write))
                _hang_up(connection, socket.SHUT_WR)
                sender.join()
            _hang_up(connection)
            finish(guest.close())
            del self._open[connection]
        self._room.release()

    def close(self) -> None:
        self._is_closed = True
        self._room.release()
        # Closing a socket does not wake `accept` on every platform, but a connection does.
        with contextlib.suppress(OSError):
            socket.create_connection(self._listener.getsockname(), timeout=1).close()
        self._acceptor.join()
        for connection, guest in self._open.copy().items():
            _hang_up(connection)
            finish(guest.close())


@contextlib.contextmanager
def forward(session: WorkspaceCore, port: int, local_port: int) -> Iterator[tuple[str, int]]:
    with _listen(port, local_port) as listener, contextlib.closing(_Threads(session, port, listener)):
        yield listener.getsockname()


async def _carry_async(
    session: WorkspaceCore, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    import asyncio

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    guest, sender = _GuestConnection(session), None
    try:
        with contextlib.suppress(*_ENDS_CONNECTION):
            await guest.open(port)
            sender = asyncio.ensure_future(guest.copy_in(lambda: reader.read(_CHUNK_BYTES)))
            await guest.copy_out(write)
            writer.write_eof()
            await sender
    finally:
        if sender:
            sender.cancel()
        writer.close()
        await guest.close()


@contextlib.asynccontextmanager
async def forward_async(session: WorkspaceCore, port: int, local_port: int) -> AsyncIterator[tuple[str, int]]:
    import asyncio

    tasks: set[asyncio.Task[None]] = set()
    room = asyncio.Semaphore(_CONNECTIONS_MAX)

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            async with room:
                await _carry_async(session, port, reader, writer)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.ensure_future(carry(reader, writer)))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, sock=_listen(port, local_port))
    try:
        yield server.sockets[0].getsockname()
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
