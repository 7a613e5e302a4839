"""One keep-alive connection to a server, blocking or async. httpx2 does the HTTP, TLS and event parsing.

These use httpx2's transports and not its clients, which would follow proxy variables, keep cookies, and log
URLs that hold session ids. Each has a transport to itself, because a shared pool gives no way to abort one
request from another thread.
"""

from __future__ import annotations

import abc
import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2

_KEEPALIVE_IDLE_S = 60
# A full server closes connections that have been idle for a second. If a request were sent at that moment,
# we could not tell whether it ran, so a connection is given up well before then.
_LIMITS = httpx2.Limits(keepalive_expiry=0.5)
_CONNECTED = ("connection.connect_tcp.complete", "connection.start_tls.complete")


def _keep_alive(connection: socket.socket) -> None:
    """A run may wait and last for any time, so there is no read timeout. TCP notices a vanished server."""
    # macOS has its own name for the idle time. A system that refuses the option keeps its default.
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if option := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):
            connection.setsockopt(socket.IPPROTO_TCP, option, _KEEPALIVE_IDLE_S)


def _shut_down(fd: int) -> None:
    """By descriptor, because uvloop's sockets have no `shutdown`. A closed socket's descriptor is -1."""
    with contextlib.suppress(OSError, ValueError):
        borrowed = socket.socket(fileno=fd)
        try:
            borrowed.shutdown(socket.SHUT_RDWR)
        finally:
            borrowed.detach()


class Connection(abc.ABC):
    """Carries one request at a time. It connects, and reconnects, when it needs to."""

    def __init__(self) -> None:
        self.is_aborted = False
        self._socket: socket.socket | None = None
        self._pid = os.getpid()

    @property
    def is_usable(self) -> bool:
        """False in a forked child, which shares the socket with its parent."""
        return self._pid == os.getpid()

    def abort(self) -> None:
        """Make the request in progress fail. Any thread may call it."""
        self.is_aborted = True
        if self._socket and self._pid == os.getpid():
            _shut_down(self._socket.fileno())

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event in _CONNECTED:
            self._socket = details["return_value"].get_extra_info("socket")
            if self._socket:
                _keep_alive(self._socket)
            if self.is_aborted:
                self.abort()

    @abc.abstractmethod
    async def send(self, request: httpx2.Request) -> httpx2.Response:
        """Returns once the response's headers have come."""

    @abc.abstractmethod
    async def read(self, response: httpx2.Response) -> bytes: ...

    @abc.abstractmethod
    async def next_event(self, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        """None at the end of the stream."""

    @abc.abstractmethod
    async def close(self) -> None: ...


class BlockingConnection(Connection):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__()
        self._transport = httpx2.HTTPTransport(verify=tls, limits=_LIMITS)
        self._events: Iterator[httpx2.ServerSentEvent] | None = None

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        self._events = None
        request.extensions["trace"] = self._note_socket
        return self._transport.handle_request(request)

    async def read(self, response: httpx2.Response) -> bytes:
        return response.read()

    async def next_event(self, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        self._events = self._events or iter(httpx2.EventSource(response, max_event_size=None))
        return next(self._events, None)

    async def close(self) -> None:
        self._transport.close()


class AsyncConnection(Connection):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__()
        self._transport = httpx2.AsyncHTTPTransport(verify=tls, limits=_LIMITS)
        self._events: AsyncIterator[httpx2.ServerSentEvent] | None = None
        self._loop = asyncio.get_running_loop()

    @property
    def is_usable(self) -> bool:
        """Also false on any event loop but the one that made it."""
        return super().is_usable and self._loop is asyncio.get_running_loop()

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        self._events = None
        request.extensions["trace"] = self._trace
        return await self._transport.handle_async_request(request)

    async def read(self, response: httpx2.Response) -> bytes:
        return await response.aread()

    async def next_event(self, response: httpx2.Response) -> httpx2.ServerSentEvent | None:
        self._events = self._events or aiter(httpx2.EventSource(response, max_event_size=None))
        return await anext(self._events, None)

    async def close(self) -> None:
        self.abort()  # tells the server at once, even if this task is cancelled again or the loop has gone
        if not self.is_usable:
            return
        try:
            await self._finish_events()
        finally:
            await self._transport.aclose()

    async def _finish_events(self) -> None:
        """With httpx2 2.14, the last for Python 3.10, a stream left half read makes asyncio log errors."""
        if self._events:
            with contextlib.suppress(httpx2.HTTPError, OSError):
                async for _ in self._events:
                    pass

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        self._note_socket(event, details)
