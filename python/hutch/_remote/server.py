"""The remote provider: runs and sessions on a `hutch serve`."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .. import _answer, _wire
from .._blocking import BLOCKING, finish
from .._checkpoint import Held
from .._errors import HutchError, SandboxError, SessionEndedError
from . import routes
from .client import Caller, Client, Endpoint, GivenUpError
from .connections import BlockingConnection
from .routes import RemoteAnswer, Request

if TYPE_CHECKING:
    from .._answer import Answer
    from .._install import Origin
    from .._options import OutputHandler, Tools
    from .._result import SandboxInfo

_CLOSED = "the Sandbox is closed"
_DESCRIBE = Request("GET", "/v1/sandbox")
_END_SESSION_TIMEOUT_S = 10


class Server:
    """A `Provider`; see _provider.py."""

    is_remote = True

    def __init__(self, client: Client) -> None:
        self.runtime = client.runtime
        self.host_folders: dict[str, str] = {}  # the overlays are the operator's
        self.origin: Origin | None = None
        self.checkpoints = Held()
        self.is_closed = False
        self._client = client
        self._description: tuple[SandboxInfo, dict[str, str]] | None = None
        self._conversations: weakref.WeakSet[_Conversation] = weakref.WeakSet()
        self._lock = threading.Lock()
        if self.runtime is BLOCKING:
            weakref.finalize(self, lambda: finish(client.close()))

    @property
    def info(self) -> SandboxInfo:
        return self._describe()[0]

    @property
    def facts(self) -> Mapping[str, str]:
        return self._describe()[1]

    async def open(self) -> None:
        if self._description is None:
            self._check_open()
            try:
                self._description = routes.description(await self._client.fetch(_DESCRIBE))
            except HutchError:
                await self._client.close_idle()  # nobody closes a client that failed to open
                raise

    async def ask(self, kind: int, request: _wire.Parts) -> _Conversation:
        await self.open()
        conversation = _Conversation(self._client, self.info)
        await conversation.send(kind, request)
        with self._lock:
            self._check_open()
            self._conversations.add(conversation)
        return conversation

    async def aclose(self) -> None:
        for checkpoint_id in [*self.checkpoints.open]:
            await self.checkpoints.free(self, checkpoint_id)
        with self._lock:
            self.is_closed = True
            conversations = list(self._conversations)
        for conversation in conversations:
            await conversation.close()
        await self._client.close()

    def _check_open(self) -> None:
        if self.is_closed:
            raise SandboxError(_CLOSED)

    def _describe(self) -> tuple[SandboxInfo, dict[str, str]]:
        if self._description is None:
            self._check_open()
            self._description = routes.description(_fetch_blocking(self._client.endpoint, _DESCRIBE))
        return self._description


class _Conversation:
    """An HTTP request and its response are one call, so `send` keeps a request until `answer` is called."""

    def __init__(self, client: Client, info: SandboxInfo) -> None:
        self.info = info
        self.session_name = ""
        self._client = client
        self._caller = Caller(client)
        self._pending = 0, b""
        self._session = self._run = ""  # their URL paths, once the server has given their ids
        self._finalizer: weakref.finalize[..., _Conversation] | None = None
        self._cancelled = False
        self._pid = os.getpid()

    async def send(self, kind: int, parts: _wire.Parts) -> None:
        if self._caller.is_aborted:
            raise SandboxError(_CLOSED)
        if kind == _wire.CANCEL:
            self._cancelled = True
            self._caller.give_up()
            await self._pass_on_cancel()
        elif kind == _wire.INTERRUPT:
            with contextlib.suppress(SessionEndedError):
                await self._client.fetch(Request("POST", f"{self._session}/interrupt"))
        else:
            self._pending = kind, b"".join(parts)

    async def answer(self, on_output: OutputHandler | None, tools: Tools | None) -> Answer:
        (kind, record), self._pending = self._pending, (0, b"")
        if kind == _wire.SESSION:
            return await self._open_session(record)
        route = routes.route(kind, record, self._session, bool(on_output or tools))
        try:
            if route.request.streams:
                body = await self._follow_stream(route.request, on_output, tools)
            else:
                body = await self._caller.fetch(route.request)
        except GivenUpError:
            return RemoteAnswer(_answer.cancelled(self.info))
        with routes.parsing(body):
            return route.read(body)

    async def answer_pair(self) -> list[Answer]:
        return [await self.answer(None, None)]

    async def release(self) -> None:
        """There is nothing to do: a connection returns to the client after each request."""

    async def close(self) -> None:
        self._caller.abort()
        if self._finalizer and self._finalizer.alive and self._pid == os.getpid():
            with contextlib.suppress(HutchError):
                await self._client.fetch(_end_session(self._session))
            self._finalizer.detach()

    async def _open_session(self, record: bytes) -> Answer:
        opened = await self._caller.fetch(routes.new_session(record))
        self.session_name = routes.member(opened, "id")
        self._session = f"/v1/sessions/{self.session_name}"
        self._finalizer = weakref.finalize(
            self, _end_abandoned_session, self._client.endpoint, self._session, self._pid
        )
        if self._caller.is_aborted:  # `close` came too early to know the session's id
            raise SandboxError(_CLOSED)
        return RemoteAnswer()

    async def _follow_stream(
        self, request: Request, on_output: OutputHandler | None, tools: Tools | None
    ) -> bytes:
        """Returns the data of the `result` event."""
        runtime, result = self._client.runtime, b""

        async def on_event(name: str, data: bytes) -> None:
            nonlocal result
            if name == "start":
                self._run = f"/v1/runs/{routes.member(data, 'id')}"
                await self._pass_on_cancel()
            elif name in ("stdout", "stderr") and on_output:
                await runtime.call_handler(on_output, name, routes.member(data, "text"))
            elif name == "tool_call":
                reply = await runtime.call_tool(tools, routes.tool_call(data))
                await self._tell_run("tool-reply", routes.tool_reply(reply))
            elif name == "error":
                raise routes.failure(data)
            elif name == "result":
                result = data

        await self._caller.fetch(request, on_event)
        if not result:
            raise SandboxError(f"the stream from {self._client.endpoint.name} ended before its result")
        return result

    async def _pass_on_cancel(self) -> None:
        if self._run and self._cancelled:
            await self._tell_run("cancel")

    async def _tell_run(self, action: str, body: bytes | None = None) -> None:
        """It is no error if the run has just ended: its stream then delivers the result."""
        with contextlib.suppress(routes.TooLateError):
            await self._client.fetch(Request("POST", f"{self._run}/{action}", body))


def _end_session(path: str) -> Request:
    return Request("DELETE", path, timeout_s=_END_SESSION_TIMEOUT_S)


def _end_abandoned_session(endpoint: Endpoint, path: str, owner_pid: int) -> None:
    """Runs at garbage collection or at exit, for a session that nobody closed."""
    if os.getpid() == owner_pid:
        with contextlib.suppress(HutchError):
            _fetch_blocking(endpoint, _end_session(path))


def _fetch_blocking(endpoint: Endpoint, request: Request) -> bytes:
    """For the places that cannot await, even in the async client: a property and a finalizer."""
    client = Client(endpoint, BLOCKING, BlockingConnection)
    try:
        return finish(client.fetch(request))
    finally:
        finish(client.close())
