"""`hutch.connect`. `Sandbox`, `Session` and `Job` stay as they are; only their supervisor is a server."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import threading
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from . import _channel, _http, _wire
from ._answer import Answer
from ._errors import HutchError, OptionError, SandboxError, SessionEndedError
from ._result import Result, SandboxInfo, Usage, _part
from ._sandbox import Job, Sandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Content, OutputHandler, RunOptions, Tools

_LISTS = {"arg": "args", "collect": "collect", "tool": "tools"}


def connect(url: str, key: str | None = None, *, patience: float = 60) -> Sandbox:
    """The `Sandbox` that a key has on a `hutch serve`. `key` defaults to HUTCH_API_KEY.

    While the server has no room, a request is tried again for up to `patience` seconds.
    """
    return _RemoteSandbox(_Server(_http.Endpoint(url, key, patience)))


class _RemoteSandbox(Sandbox):
    def __init__(self, server: _Server) -> None:
        self._attach(server)

    def submit(self, code: Content, **options: Unpack[RunOptions]) -> Job:
        # Only a streamed run has a name to cancel it by.
        options["on_output"] = options.get("on_output") or (lambda stream, text: None)
        return super().submit(code, **options)


class _Server:
    """A `Provider` over HTTP."""

    def __init__(self, endpoint: _http.Endpoint) -> None:
        body = endpoint.fetch("GET", "/v1/sandbox")
        try:
            description = json.loads(body)
            self.info: SandboxInfo = _part(SandboxInfo, description["sandbox"])
            facts = {**description["limits"], "concurrency": description["concurrency"]}
        except (ValueError, LookupError, TypeError):
            raise _http.failure(body) from None
        self.facts = {name: str(value) for name, value in facts.items()}
        self._endpoint = endpoint
        self._channels: weakref.WeakSet[_Channel] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False
        weakref.finalize(self, endpoint.close)

    @property
    def is_closed(self) -> bool:
        return self._closed

    def ask(self, kind: int, request: _wire.Parts) -> _Channel:
        channel = _Channel(self._endpoint, self.info)
        channel.send(kind, request)
        with self._lock:
            if self._closed:
                raise SandboxError("the Sandbox is closed")
            self._channels.add(channel)
        return channel

    def give_back(self, channel: _Channel) -> None:
        channel.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            channels = list(self._channels)
        for channel in channels:
            channel.close()
        self._endpoint.close()


class _Answer(Answer):
    def __init__(self, result: Result | None = None, files: dict[str, bytes] | None = None) -> None:
        super().__init__()
        self._result = result
        self.files = files or {}

    def result(self, sandbox: SandboxInfo) -> Result:
        assert self._result is not None
        return self._result


class _Channel:
    """A `Conversation` over HTTP. A request goes when its answer is awaited."""

    def __init__(self, endpoint: _http.Endpoint, info: SandboxInfo) -> None:
        self._endpoint = endpoint
        self._info = info
        self._request = 0, b""
        self._session = self._run = ""  # their paths, once they are known
        self._end_session: Any = None
        self._exchange: _http.Exchange | None = None
        self._cancelled = threading.Event()
        self._closed = False

    def send(self, kind: int, parts: _wire.Parts) -> None:
        if self._closed:
            raise SandboxError("the Sandbox is closed")
        if kind == _wire.CANCEL:
            self._cancelled.set()
            self._pass_on_cancel()
        elif kind == _wire.INTERRUPT:
            with contextlib.suppress(SessionEndedError):
                self._endpoint.fetch("POST", f"{self._session}/interrupt")
        else:
            self._request = kind, b"".join(parts)

    def close(self) -> None:
        self._closed = True
        if exchange := self._exchange:
            exchange.abort()
        if self._end_session:
            self._end_session()

    def await_answer(self, on_output: OutputHandler | None = None, tools: Tools | None = None) -> Answer:
        kind, request = self._request
        self._request = 0, b""
        if kind in (_wire.RUN, _wire.SNIPPET):
            return _Answer(self._await_result(_members(request), on_output, tools))
        if kind == _wire.SESSION:
            opened = self._fetch("POST", "/v1/sessions", json.dumps(_members(request)).encode())
            self._session = f"/v1/sessions/{json.loads(opened)['id']}"
            self._end_session = weakref.finalize(
                self, _end_session, self._endpoint, self._session, os.getpid()
            )
            return _Answer()
        return _Answer(files=self._transfer(kind, request))

    def _begin(self, method: str, path: str, body: bytes | None) -> _http.Exchange:
        exchange = self._exchange = _http.Exchange(self._endpoint, method, path, body)
        if self._closed:
            exchange.abort()
        return exchange

    def _fetch(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with self._begin(method, path, body) as exchange:
            return exchange.read(exchange.start())

    def _transfer(self, kind: int, request: bytes) -> dict[str, bytes]:
        if kind == _wire.LIST_FILES:
            return dict.fromkeys(json.loads(self._fetch("GET", f"{self._session}/files"))["files"], b"")
        name, _, data = request.partition(b"\0")
        if not name:
            raise OptionError("the path is empty")
        path = f"{self._session}/files/{quote(name, safe='')}"
        return {"": self._fetch("GET", path) if kind == _wire.READ_FILE else self._fetch("PUT", path, data)}

    def _await_result(
        self, members: dict[str, Any], on_output: OutputHandler | None, tools: Tools | None
    ) -> Result:
        members["stream"] = bool(on_output or tools)
        path = f"{self._session}/run" if self._session else "/v1/call" if "function" in members else "/v1/run"
        with self._begin("POST", path, json.dumps(members).encode()) as exchange:
            try:
                response = exchange.start(self._cancelled)
            except _http.GivenUpError:
                return Result(status="cancelled", usage=Usage(0, 0, 0), sandbox=self._info)
            if not members["stream"]:
                return Result.from_dict(json.loads(exchange.read(response)))
            result = None
            for name, data in exchange.events(response):
                result = self._take_event(name, data, on_output, tools) or result
        if result is None:
            raise SandboxError(f"the stream from {self._endpoint.name} ended before its result")
        return result

    def _take_event(
        self, name: str, data: bytes, on_output: OutputHandler | None, tools: Tools | None
    ) -> Result | None:
        if name == "error":
            raise _http.failure(data)
        event = json.loads(data)
        if name == "start":
            self._run = f"/v1/runs/{event['id']}"
            self._pass_on_cancel()
        elif name in ("stdout", "stderr") and on_output:
            on_output(name, event["text"])
        elif name == "tool_call":
            self._tell_run("tool-reply", _use_tool(tools, event))
        return Result.from_dict(event) if name == "result" else None

    def _pass_on_cancel(self) -> None:
        if self._run and self._cancelled.is_set():
            self._tell_run("cancel")

    def _tell_run(self, what: str, body: bytes | None = None) -> None:
        """If the run has ended meanwhile, its stream says how."""
        with contextlib.suppress(_http.TooLateError):
            self._endpoint.fetch("POST", f"{self._run}/{what}", body)


def _end_session(endpoint: _http.Endpoint, path: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(HutchError):
            endpoint.fetch("DELETE", path)


def _use_tool(tools: Tools | None, call: Mapping[str, Any]) -> bytes:
    arguments = json.dumps([call["args"], call["kwargs"]])
    reply = _channel.use_tool(tools, f"{call['name']}\0{arguments}".encode())
    return reply if reply.startswith(b'{"value":') else b'{"error":%b}' % reply


def _text(name: str, data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise OptionError(f"{name}: over HTTP it must be UTF-8") from None


def _members(record: bytes) -> dict[str, Any]:
    """A supervisor's request, which the usual checks have been made on, as the server's JSON."""
    members: dict[str, Any] = {}
    for name, data in _wire.raw_fields(record):
        if name == "file":
            path, _, content = data.partition(b"\0")
            members.setdefault("files_base64", {})[_text("files", path)] = base64.b64encode(content).decode()
        elif name == "stdin":
            members["stdin_base64"] = base64.b64encode(data).decode()
        elif name == "arguments":
            members["args"], members["kwargs"] = json.loads(data)
        elif name == "env":
            variable, _, value = _text(name, data).partition("=")
            members.setdefault(name, {})[variable] = value
        elif name in _LISTS:
            members.setdefault(_LISTS[name], []).append(_text(name, data))
        else:
            members[name] = _text(name, data)
    return members
