"""Translates between the supervisor's protocol and the server's HTTP API. It does no I/O."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from .. import _values, _wire
from .._answer import Answer
from .._errors import (
    CheckpointError,
    HutchError,
    OptionError,
    SandboxError,
    SessionEndedError,
    UnavailableError,
)
from .._result import Result, SandboxInfo, Usage, _part, _stream_bytes
from . import changes


class TooLateError(SandboxError):
    """The run has ended, or is no longer waiting for a tool's reply."""


# By an error's `reason`, or else its `type`.
_ERRORS: dict[str, type[HutchError]] = {
    "option": OptionError,
    "unauthorized": OptionError,
    "forbidden": OptionError,
    "too_large": OptionError,
    "no_such_file": _wire._NoSuchFileError,
    "file_exists": _wire._FileExistsError,
    "not_permitted": _wire._NotPermittedError,
    "is_a_folder": _wire._IsAFolderError,
    "not_a_folder": _wire._NotAFolderError,
    "no_such_process": _wire._NoSuchProcessError,
    "connection_refused": _wire._ConnectionRefusedError,
    "only_files_left": _wire._OnlyFilesLeftError,
    "checkpoint": CheckpointError,
    "no_such_checkpoint": CheckpointError,
    "session_ended": SessionEndedError,
    "not_found": TooLateError,
    "conflict": TooLateError,
    "unavailable": UnavailableError,
}


_SWITCHES = frozenset(
    (
        "atomic",
        "end",
        "keep_output",
        "keep_running",
        "recover",
        "recursive",
        "reseed",
        "restart",
        "structured",
        "terminal",
    )
)


class RemoteAnswer(Answer):
    """An answer that arrived whole, and not as frames."""

    def __init__(self, result: Result | None = None, **parts: Any) -> None:
        """`parts` are the fields of the result of an operation that went well."""
        super().__init__()
        self._result, self._parts = result, parts

    def result(self, sandbox: SandboxInfo) -> Result:
        return self._result or Result(status="ok", usage=Usage(0, 0, 0), sandbox=sandbox, **self._parts)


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


def _read_result(body: bytes) -> Answer:
    return RemoteAnswer(Result.from_dict(json.loads(body)))


def _read_nothing(body: bytes) -> Answer:
    return RemoteAnswer()


def _read_value(body: bytes, member: str | None = None) -> Answer:
    value = json.loads(body, object_hook=_values.untag)
    return RemoteAnswer(value=value[member] if member else value)


def _read_output(body: bytes) -> Answer:
    found = json.loads(body)
    stdout, stderr = (_stream_bytes(found, name) for name in ("stdout", "stderr"))
    return RemoteAnswer(value=found["process"], stdout_bytes=stdout, stderr_bytes=stderr)


def _read_received(body: bytes) -> Answer:
    found = json.loads(body)
    return RemoteAnswer(value=found, stdout_bytes=base64.b64decode(found["data_base64"]))


def _read_file(body: bytes) -> Answer:
    return RemoteAnswer(files={"": body})


def _read_paths(body: bytes) -> Answer:
    return RemoteAnswer(files=dict.fromkeys(json.loads(body)["files"], b""))


def _read_changes(body: bytes) -> Answer:
    return RemoteAnswer(files={"0": changes.record_of(body)})


# Each operation's method, its path beneath the session's, and the reader of its answer. The fields that the
# path does not name go in a POST's JSON, or else in the query. src/server/operations.c is the other side.
_OPERATIONS: dict[str, tuple[str, str, Callable[[bytes], Answer]]] = {
    "exec": ("POST", "exec", _read_result),
    "start": ("POST", "processes", _read_value),
    "list_processes": ("GET", "processes", partial(_read_value, member="processes")),
    "wait_process": ("GET", "processes/{pid}", _read_value),
    "read_process": ("POST", "processes/{pid}/read", _read_output),
    "write_process": ("POST", "processes/{pid}/write", _read_nothing),
    "signal_process": ("POST", "processes/{pid}/signal", _read_value),
    "resize_process": ("POST", "processes/{pid}/resize", _read_nothing),
    "watch": ("POST", "watchers", _read_value),
    "read_watcher": ("POST", "watchers/{watcher}/read", partial(_read_value, member="events")),
    "unwatch": ("DELETE", "watchers/{watcher}", _read_nothing),
    "connect": ("POST", "connections", _read_value),
    "receive": ("POST", "connections/{connection}/read", _read_received),
    "send": ("POST", "connections/{connection}/write", _read_nothing),
    "disconnect": ("DELETE", "connections/{connection}", _read_nothing),
    "list_files": ("GET", "files", _read_paths),
    "read_file": ("GET", "files/{path}", _read_file),
    "write_file": ("PUT", "files/{path}", _read_nothing),
    "remove": ("DELETE", "files/{path}", _read_nothing),
    "stat": ("GET", "stat", _read_value),
    "real_path": ("GET", "real_path", _read_value),
    "list_dir": ("GET", "folder", partial(_read_value, member="entries")),
    "make_dir": ("PUT", "folder", _read_nothing),
    "rename": ("POST", "rename", _read_nothing),
    "changes": ("GET", "changes", _read_changes),
}


def _post(path: str, members: dict[str, Any], streams: bool) -> Request:
    if streams:
        members["stream"] = True
    return Request("POST", path, json.dumps(members).encode(), streams)


def _run(record: bytes, session: str, streams: bool) -> Route:
    fields = list(_wire.raw_fields(record))
    if ("exec", b"") in fields:
        fields.remove(("exec", b""))
        return Route(_post("/v1/exec", _members(fields, arg="command"), streams), _read_result)
    members = _members(fields)
    if "save" in members:
        return Route(Request("POST", f"{session}/checkpoints"), _read_value)
    if "checkpoint" in members:
        return Route(_post(f"{session}/rollback", members, False), _read_nothing)
    path = f"{session}/run" if session else "/v1/call" if "function" in members else "/v1/run"
    return Route(_post(path, members, streams), _read_result)


def _operation(record: bytes, session: str, streams: bool) -> Route:
    fields = list(_wire.raw_fields(record))
    named = dict(fields)
    if (operation := named["operation"].decode()) not in _OPERATIONS:
        raise OptionError(f"{operation} is not available through a server")
    method, tail, read = _OPERATIONS[operation]
    pattern = "/v1/sessions/{session}/" + tail
    in_path = {name: _segment(name, data) for name, data in fields if f"{{{name}}}" in pattern}
    rest = [(name, data) for name, data in fields if name != "operation" and name not in in_path]
    path = pattern.format_map(in_path)
    if method == "POST":
        return Route(_post(path, _members(rest, arg="command"), streams), read)
    query = urlencode([(name, data) for name, data in rest if name not in ("data", "append")])
    method = "PATCH" if named.get("append") == b"true" else method
    return Route(Request(method, f"{path}?{query}" if query else path, named.get("data")), read)


def _segment(name: str, data: bytes) -> str:
    if not data:
        raise OptionError(f"{name}: the path is empty")
    return quote(data, safe="")


def _grade(task: bytes, session: str, streams: bool) -> Route:
    return Route(Request("POST", "/v1/grade", task), _read_result)


def _forget(record: bytes, session: str, streams: bool) -> Route:
    checkpoint_id = _segment("checkpoint", dict(_wire.raw_fields(record))["checkpoint"])
    return Route(Request("DELETE", f"/v1/checkpoints/{checkpoint_id}"), _read_nothing)


_ROUTES = {
    _wire.FORGET: _forget,
    _wire.PAIR: _grade,
    _wire.RUN: _run,
    _wire.SNIPPET: _run,
    _wire.OPERATION: _operation,
}


def new_session(record: bytes) -> Request:
    return Request("POST", "/v1/sessions", json.dumps(_members(_wire.raw_fields(record))).encode())


def description(body: bytes) -> tuple[SandboxInfo, dict[str, str]]:
    """A provider's `info` and `facts`, from the answer to GET /v1/sandbox."""
    with parsing(body):
        found = json.loads(body)
        facts = {**found["limits"], "concurrency": found["concurrency"], "max_body": found.get("max_body", 0)}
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
            kind = _ERRORS.get(error.get("reason")) or _ERRORS.get(error["type"], SandboxError)
            return kind(error["message"])
    except SandboxError as unreadable:
        return unreadable


@contextlib.contextmanager
def parsing(body: bytes) -> Iterator[None]:
    """Turns a failure to understand `body` into a SandboxError."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SandboxError(f"the answer is not a hutch server's: {body[:200]!r}") from None


def _text(name: str, data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise OptionError(f"{name}: over HTTP it must be UTF-8") from None


def _members(fields: Iterable[tuple[str, bytes]], arg: str = "args") -> dict[str, Any]:
    """The JSON members for a request that _options.py has already checked and encoded."""
    members: dict[str, Any] = {}
    lists = {"arg": arg, "collect": "collect", "tool": "tools"}
    for name, data in fields:
        if name == "file":
            path, _, content = data.partition(b"\0")
            members.setdefault("files_base64", {})[_text("files", path)] = base64.b64encode(content).decode()
        elif name in ("stdin", "data"):
            members[f"{name}_base64"] = base64.b64encode(data).decode()
        elif name in _SWITCHES:
            members[name] = data == b"true"
        elif name == "arguments":
            members["args"], members["kwargs"] = json.loads(data)
        elif name in ("env", "local_env"):
            variable, _, value = _text(name, data).partition("=")
            members.setdefault(name, {})[variable] = value
        elif name in lists:
            members.setdefault(lists[name], []).append(_text(name, data))
        elif name != "stream":
            members[name] = _text(name, data)
    return members
