"""The HTTP side of `hutch.connect`: connections, retries, errors and events."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import random
import socket
import threading
import time
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from ._errors import HutchError, OptionError, SandboxError, SessionEndedError, UnavailableError
from ._wire import _NoSuchFileError

_CONNECT_TIMEOUT_S = 30
# A full server closes connections that have been idle for a second, and a request that crossed with that
# could not be told from one that ran.
_IDLE_MAX_S = 0.5
_KEEPALIVE_AFTER_S = 60


class GivenUpError(SandboxError):
    """The caller lost interest while the server had no room."""


class TooLateError(SandboxError):
    """The run has ended, or waits no more."""


_ERRORS: dict[str, type[HutchError]] = {
    "option": OptionError,
    "unauthorized": OptionError,
    "forbidden": OptionError,
    "too_large": OptionError,
    "no_such_file": _NoSuchFileError,
    "session_ended": SessionEndedError,
    "not_found": TooLateError,
    "conflict": TooLateError,
    "unavailable": UnavailableError,
}


def failure(body: bytes) -> HutchError:
    try:
        error = json.loads(body)["error"]
        return _ERRORS.get(error["type"], SandboxError)(error["message"])
    except (ValueError, LookupError, TypeError):
        return SandboxError(f"the answer is not a hutch server's: {body[:200]!r}")


def events(response: http.client.HTTPResponse) -> Iterator[tuple[str, bytes]]:
    name = ""
    for line in response:
        if line.startswith(b"event: "):
            name = line[7:].strip().decode()
        elif line.startswith(b"data: ") and line.endswith(b"\n"):
            yield name, line[6:]


class Endpoint:
    """A server, and the connections to it that are not in use. Thread-safe."""

    def __init__(self, url: str, key: str | None, patience: float) -> None:
        try:
            parts = urlsplit(url)
            self._address = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError as error:
            raise OptionError(f"url: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise OptionError("url: give one such as http://127.0.0.1:8080")
        key = (key or unquote(parts.password or "") or os.environ.get("HUTCH_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise OptionError("key: give printable ASCII")
        self._kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._idle: list[tuple[http.client.HTTPConnection, int, float]] = []
        self.name = parts.netloc.rpartition("@")[2]
        self.prefix = parts.path.rstrip("/")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.patience = patience

    def take(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while True:
                connection, owner, since = self._idle.pop()
                if owner == os.getpid() and time.monotonic() - since < _IDLE_MAX_S:
                    return connection
                connection.close()
        connection = self._kind(*self._address, timeout=_CONNECT_TIMEOUT_S)
        connection.connect()
        # A run may wait and last for any time, so it is TCP that notices a server that has vanished.
        connection.sock.settimeout(None)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_AFTER_S)
        return connection

    def give_back(self, connection: http.client.HTTPConnection) -> None:
        if connection.sock:
            self._idle.append((connection, os.getpid(), time.monotonic()))

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def fetch(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with Exchange(self, method, path, body) as exchange:
            return exchange.read(exchange.start())


class Exchange:
    """One request. Another thread may `abort` it."""

    def __init__(self, endpoint: Endpoint, method: str, path: str, body: bytes | None) -> None:
        kind = "application/octet-stream" if method == "PUT" else "application/json"
        self._request = method, endpoint.prefix + path, body, {**endpoint.headers, "Content-Type": kind}
        self._endpoint = endpoint
        self._connection: http.client.HTTPConnection | None = None
        self._response: http.client.HTTPResponse | None = None
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()
        self._aborted = threading.Event()

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, *exception: object) -> None:
        self._release(reuse=exception[0] is None)

    def abort(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._aborted.set()
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def start(self, give_up: threading.Event | None = None) -> http.client.HTTPResponse:
        """Returns a success, with its body unread. While the server says that nothing ran, it tries again."""
        deadline = time.monotonic() + self._endpoint.patience
        while (response := self._send()).status >= http.HTTPStatus.MULTIPLE_CHOICES:
            error, after = failure(self.read(response)), response.headers.get("Retry-After", "")
            self._release(reuse=True)
            pause = int(after) * random.SystemRandom().uniform(0.5, 1) if after.isdigit() else None
            if pause is None or time.monotonic() + pause > deadline or self._aborted.wait(pause):
                raise error
            if give_up and give_up.is_set():
                raise GivenUpError
        return response

    def read(self, response: http.client.HTTPResponse) -> bytes:
        with self._network():
            return response.read()

    def events(self, response: http.client.HTTPResponse) -> Iterator[tuple[str, bytes]]:
        with self._network():
            yield from events(response)

    @contextlib.contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            cause = "the connection was closed here" if self._aborted.is_set() else error
            raise SandboxError(f"no answer from {self._endpoint.name}: {cause}") from None

    def _send(self) -> http.client.HTTPResponse:
        with self._network():
            connection = self._connection = self._endpoint.take()
            with self._lock:
                if self._aborted.is_set():
                    raise ConnectionAbortedError
                self._socket = connection.sock
            connection.request(*self._request)
            self._response = connection.getresponse()
            return self._response

    def _release(self, *, reuse: bool) -> None:
        with self._lock:
            connection, response = self._connection, self._response
            self._connection = self._response = self._socket = None
        if connection and response and reuse and response.isclosed() and not self._aborted.is_set():
            self._endpoint.give_back(connection)
            return
        if response:
            response.close()
        if connection:
            connection.close()
