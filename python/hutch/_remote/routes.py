"""Translates between the supervisor's protocol and the server's HTTP API. It does no I/O."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from .. import _wire
from .._answer import Answer
from .._errors import HutchError, OptionError, SandboxError, SessionEndedError, UnavailableError
from .._result import Result, SandboxInfo, _part

_LISTS = {"arg": "args", "collect": "collect", "tool": "tools"}


class TooLateError(SandboxError):
    """The run has ended, or is no longer waiting for a tool's reply."""


_ERRORS: dict[str, type[HutchError]] = {
    "option": OptionError,
    "unauthorized": OptionError,
    "forbidden": OptionError,
    "too_large": OptionError,
    "no_such_file": _wire._NoSuchFileError,
    "session_ended": SessionEndedError,
    "not_found": TooLateError,
    "conflict": TooLateError,
    "unavailable": UnavailableError,
}


class RemoteAnswer(Answer):
    """An answer that arrived whole, and not as frames."""

    def __init__(self, result: Result | None = None, files: dict[str, bytes] | None = None) -> None:
        super().__init__()
        self._result = result
        self.files = files or {}

    def result(self, sandbox: SandboxInfo) -> Result:
        assert self._result is not None
        return self._result


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    streams: bool = False
    timeout_s: float | None = None


@dataclass(frozen=True)
class Route:
    """A request, and how to read its response's body or, if it streams, its `result` event."""

    request: Request
    read: Callable[[bytes], Answer]


def route(kind: int, record: bytes, session: str, streams: bool) -> Route:
    """`session` is the session's path, or empty. `streams` says whether output or tool calls are wanted."""
    return _ROUTES[kind](record, session, streams)


def _run(record: bytes, session: str, streams: bool) -> Route:
    members = {**_members(record), "stream": streams}
    path = f"{session}/run" if session else "/v1/call" if "function" in members else "/v1/run"
    request = Request("POST", path, json.dumps(members).encode(), streams)
    return Route(request, lambda body: RemoteAnswer(Result.from_dict(json.loads(body))))


def _write_file(record: bytes, session: str, streams: bool) -> Route:
    name, _, data = record.partition(b"\0")
    return Route(Request("PUT", _file_path(session, name), data), lambda body: RemoteAnswer())


def _read_file(record: bytes, session: str, streams: bool) -> Route:
    return Route(Request("GET", _file_path(session, record)), lambda body: RemoteAnswer(files={"": body}))


def _list_files(record: bytes, session: str, streams: bool) -> Route:
    request = Request("GET", f"{session}/files")
    return Route(request, lambda body: RemoteAnswer(files=dict.fromkeys(json.loads(body)["files"], b"")))


_ROUTES = {
    _wire.RUN: _run,
    _wire.SNIPPET: _run,
    _wire.WRITE_FILE: _write_file,
    _wire.READ_FILE: _read_file,
    _wire.LIST_FILES: _list_files,
}


def new_session(record: bytes) -> Request:
    return Request("POST", "/v1/sessions", json.dumps(_members(record)).encode())


def description(body: bytes) -> tuple[SandboxInfo, dict[str, str]]:
    """A provider's `info` and `facts`, from the answer to GET /v1/sandbox."""
    with parsing(body):
        found = json.loads(body)
        facts = {**found["limits"], "concurrency": found["concurrency"]}
        return _part(SandboxInfo, found["sandbox"]), {name: str(value) for name, value in facts.items()}


def member(body: bytes, name: str) -> str:
    with parsing(body):
        return str(json.loads(body)[name])


def tool_call(event: bytes) -> bytes:
    """A `tool_call` event, as the body of the supervisor's TOOL_CALL message."""
    with parsing(event):
        call = json.loads(event)
        return f"{call['name']}\0{json.dumps([call['args'], call['kwargs']])}".encode()


def tool_reply(reply: bytes) -> bytes:
    """The body of a TOOL_REPLY message, as the server wants it."""
    return reply if reply.startswith(b'{"value":') else b'{"error":%b}' % reply


def failure(body: bytes) -> HutchError:
    try:
        with parsing(body):
            error = json.loads(body)["error"]
            return _ERRORS.get(error["type"], SandboxError)(error["message"])
    except SandboxError as unreadable:
        return unreadable


@contextlib.contextmanager
def parsing(body: bytes) -> Iterator[None]:
    """Turns a failure to understand `body` into a SandboxError."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SandboxError(f"the answer is not a hutch server's: {body[:200]!r}") from None


def _file_path(session: str, name: bytes) -> str:
    if not name:
        raise OptionError("the path is empty")
    return f"{session}/files/{quote(name, safe='')}"


def _text(name: str, data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise OptionError(f"{name}: over HTTP it must be UTF-8") from None


def _members(record: bytes) -> dict[str, Any]:
    """The JSON members for a request that _options.py has already checked and encoded."""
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
