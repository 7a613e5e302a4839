"""hutch's rules for talking to a server: its address and key, when to try again, and which error to raise."""

from __future__ import annotations

import contextlib
import os
import random
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import httpx2

from .._errors import OptionError, SandboxError
from .connections import Connection
from .routes import Request, failure

if TYPE_CHECKING:
    from .._provider import Runtime

EventHandler = Callable[[str, bytes], Awaitable[None]]

_CONNECT_TIMEOUT_S = 30
_IDLE_MAX = 64
# By class, because on Windows os.strerror does not know these errors' numbers.
_CONNECTION_ERRORS: dict[type, str] = {
    BrokenPipeError: "Broken pipe",
    ConnectionAbortedError: "Software caused connection abort",
    ConnectionRefusedError: "Connection refused",
    ConnectionResetError: "Connection reset by peer",
}


class GivenUpError(SandboxError):
    """The request was cancelled while it was waiting for room in the server's queue."""


class Endpoint:
    """The arguments of `connect`, checked."""

    def __init__(self, url: str, key: str | None, patience: float) -> None:
        try:
            parts = urlsplit(str(url))
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("give one such as http://127.0.0.1:8080")
            self._origin = httpx2.URL(scheme=parts.scheme, host=parts.hostname, port=parts.port)
        except (ValueError, httpx2.InvalidURL) as error:
            raise OptionError(f"url: {error}") from None
        key = key or unquote(parts.password or "") or os.environ.get("HUTCH_API_KEY", "")
        if not (isinstance(key, str) and (key := key.strip()).isascii() and key.isprintable()):
            raise OptionError("key: give printable ASCII")
        if not hasattr(patience, "__float__"):
            raise OptionError("patience: give a number of seconds")
        self._prefix = parts.path.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.name = parts.netloc.rpartition("@")[2]
        self.patience = float(patience)
        # Loading the system's certificates is slow, so plain HTTP gets an empty context that it never uses.
        is_tls = parts.scheme == "https"
        self.tls = ssl.create_default_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def build(self, request: Request) -> httpx2.Request:
        is_file = request.method in ("PUT", "PATCH")
        content_type = "application/octet-stream" if is_file else "application/json"
        return httpx2.Request(
            request.method,
            self._origin,
            headers={**self._headers, "Content-Type": content_type},
            content=request.body,
            extensions={
                # As part of the URL, a file named ".." would be normalised into another route.
                "target": (self._prefix + request.path).encode(),
                "timeout": {"connect": request.timeout_s or _CONNECT_TIMEOUT_S, "read": request.timeout_s},
            },
        )


class Client:
    """An endpoint, and the idle connections to it. Thread-safe."""

    def __init__(
        self, endpoint: Endpoint, runtime: Runtime, kind: Callable[[ssl.SSLContext], Connection]
    ) -> None:
        self.endpoint, self.runtime, self._kind = endpoint, runtime, kind
        self._idle: list[Connection] = []
        self._closed = False

    async def fetch(self, request: Request) -> bytes:
        return await Caller(self).fetch(request)

    async def take(self) -> Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable:
                await connection.close()
            return connection
        return self._kind(self.endpoint.tls)

    async def give_back(self, connection: Connection) -> None:
        if self._closed or connection.is_aborted or len(self._idle) >= _IDLE_MAX:
            await connection.close()
        else:
            self._idle.append(connection)

    async def close(self) -> None:
        self._closed = True
        await self.close_idle()

    async def close_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                await self._idle.pop().close()


class Caller:
    """Makes requests one after another. Another thread or task may `abort` it, or make it `give_up`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._stop_retrying = client.runtime.event()
        self.is_aborted = False

    def give_up(self) -> None:
        """If the server's queue is full, raise GivenUpError instead of trying again."""
        self._stop_retrying.set()

    def abort(self) -> None:
        """Make the request in progress, and every later one, raise SandboxError."""
        with self._lock:
            self.is_aborted = True
            if self._connection:
                self._connection.abort()
        self._stop_retrying.set()

    async def fetch(self, request: Request, on_event: EventHandler | None = None) -> bytes:
        """Returns the body of a successful response, unless `on_event` is given its events instead.

        It tries again only after a Retry-After header, which the server sends only when nothing ran.
        """
        deadline = time.monotonic() + self._client.endpoint.patience
        while True:
            response, body = await self._attempt(request, on_event)
            if response.status_code < HTTPStatus.MULTIPLE_CHOICES:
                return body
            after = response.headers.get("Retry-After", "")
            pause = int(after) * random.SystemRandom().uniform(0.5, 1) if after.isdecimal() else None
            if pause is None or time.monotonic() + pause > deadline:
                raise failure(body)
            if await self._stop_retrying.wait_for(pause):
                raise failure(body) if self.is_aborted else GivenUpError()

    async def _attempt(
        self, request: Request, on_event: EventHandler | None
    ) -> tuple[httpx2.Response, bytes]:
        connection = await self._client.take()
        try:
            self._use(connection)
            outcome = await self._exchange(connection, self._client.endpoint.build(request), on_event)
        except BaseException:
            self._use(None)
            await connection.close()
            raise
        self._use(None)
        await self._client.give_back(connection)
        return outcome

    def _use(self, connection: Connection | None) -> None:
        """The lock keeps `abort` away from a connection that has gone on to serve another caller."""
        with self._lock:
            self._connection = connection
            if connection and self.is_aborted:
                raise SandboxError("the Sandbox is closed")

    async def _exchange(
        self, connection: Connection, request: httpx2.Request, on_event: EventHandler | None
    ) -> tuple[httpx2.Response, bytes]:
        with self._network():
            response = await connection.send(request)
            response.request = request
            if not (on_event and response.is_success):
                return response, await connection.read(response)
        while True:
            with self._network():
                event = await connection.next_event(response)
            if event is None:
                return response, b""
            # Outside `_network`, so that an OSError from the caller's own handler stays what it is.
            await on_event(event.event, event.data.encode())

    @contextlib.contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.RequestError, OSError) as error:
            cause = "the connection was closed here" if self.is_aborted else _reason(error)
            raise SandboxError(f"no answer from {self._client.endpoint.name}: {cause}") from None


def _reason(error: BaseException) -> str:
    """The async transport's messages are often empty or vague, so prefer the system's error behind them."""
    cause: BaseException | None = error
    while cause:
        if words := _CONNECTION_ERRORS.get(type(cause)):
            return words
        cause = getattr(cause, "exceptions", [None])[0] or cause.__cause__ or cause.__context__
    return str(error) or type(error).__name__
