"""The types of the keywords, and their way onto the wire. The supervisor's table judges their values."""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

from . import _values
from ._errors import OptionError
from ._wire import Parts, add_field

Duration = float | str | timedelta
Size = int | str
StrPath = str | os.PathLike[str]
Content = str | bytes
OutputHandler = Callable[[str, str], object]
Tasks = Iterable[Mapping[str, Any]]
Tools = Mapping[str, Callable[..., Any]]


class _Limits(TypedDict, total=False):
    timeout: Duration | None
    cpu_time: Duration | None
    cpus: float | None
    output: Size | None
    tool_calls: int | None
    tool_size: Size | None
    env: Mapping[str, str] | None


class _CellLimits(_Limits, total=False):
    memory: Size | None
    processes: int | None
    disk: Size | None


class _Lifetimes(TypedDict, total=False):
    idle_timeout: Duration | None
    lifetime: Duration | None


class _Inputs(TypedDict, total=False):
    files: Mapping[str, Content] | None
    collect: Sequence[str] | None
    tools: Tools | None


class SnippetOptions(_Limits, total=False):
    stdin: Content | None
    on_output: OutputHandler | None


class CallOptions(SnippetOptions, _CellLimits, _Inputs, total=False):
    pass


class RunOptions(CallOptions, total=False):
    args: Sequence[str] | None


class SessionOptions(_CellLimits, _Lifetimes, _Inputs, total=False):
    pass


class _Boundary(_Lifetimes, total=False):
    isolation: str | None
    image: StrPath | None
    python: StrPath | None
    site_packages: bool | None
    rootfs: StrPath | None
    preload: Sequence[str] | None
    warm: bool | None
    concurrency: int | None
    cgroup_parent: StrPath | None
    mounts: Mapping[Any, str] | Sequence[str] | None
    allow_hosts: Sequence[str] | None
    network_connections: int | None
    network_bytes: Size | None
    fresh: bool | None
    require: Sequence[str] | None
    explain: bool | None
    emulate: bool | None


class SandboxOptions(_CellLimits, _Boundary, total=False):
    pass


class AllOptions(RunOptions, _Boundary, total=False):
    pass


RUN_KEYWORDS = RunOptions.__optional_keys__
_SNIPPET_KEYWORDS = SnippetOptions.__optional_keys__
_SESSION_KEYWORDS = SessionOptions.__optional_keys__
_LISTS = ("env", "preload", "mounts", "allow_hosts", "require", "args", "collect")


def content(name: str, value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise OptionError(f"{name}: give text or bytes, not {type(value).__name__}")
    try:
        return value.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        raise OptionError(f"{name}: a lone surrogate at position {error.start} is not text") from None


def _text(name: str, value: object) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str | bytes | os.PathLike):
        return content(name, os.fspath(value))
    if not hasattr(value, "__float__"):
        raise OptionError(f"{name}: cannot use a value of type {type(value).__name__}")
    return str(value).encode()


def path_bytes(path: object) -> bytes:
    """A workspace path. Harmless spellings such as ./a are tidied; the supervisor refuses the rest."""
    if not isinstance(path, str | os.PathLike) or "\0" in (text := os.fspath(path)):
        raise OptionError(f"files: {path!r} is not a path")
    return content("files", text if ".." in text.split("/") or not text else posixpath.normpath(text))


def _items(name: str, value: Any) -> Iterable[bytes]:
    if name == "env" and isinstance(value, Mapping):
        if wrong := [key for key in value if "=" in str(key)]:
            raise OptionError(f"env: the name {wrong[0]!r} holds '='")
        return [b"%b=%b" % (_text(name, key), _text(name, item)) for key, item in value.items()]
    if name == "mounts" and isinstance(value, Mapping):
        return [b"%b:%b" % (_text(name, host), _text(name, guest)) for host, guest in value.items()]
    if name == "args" and isinstance(value, str | bytes):
        raise OptionError("args: give a list of arguments, not one string")
    if name not in _LISTS or isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [_text(name, value)]
    return [_text(name, item) for item in value] or ([b""] if name == "collect" else [])


def _add_files(record: Parts, files: object) -> None:
    if not isinstance(files, Mapping):
        raise OptionError("files: give a mapping of relative path to text or bytes")
    for path, data in files.items():
        add_field(record, "file", path_bytes(path), b"\0", content(f"files: {path}", data))


def _add_tools(record: Parts, tools: object) -> None:
    if not isinstance(tools, Mapping):
        raise OptionError("tools: give a mapping of name to function")
    for name, function in tools.items():
        if not isinstance(name, str) or not name.isidentifier() or not callable(function):
            raise OptionError(f"tools: {name!r} must be an identifier, and map to a function")
        add_field(record, "tool", name.encode())


def settings(options: Mapping[str, Any]) -> Parts:
    record: Parts = []
    for name, value in options.items():
        if name.startswith("_"):
            raise OptionError(f'there is no option called "{name}"')
        if value is None:
            continue
        if name == "files":
            _add_files(record, value)
        elif name == "tools":
            _add_tools(record, value)
        elif name == "stdin":
            add_field(record, name, content(name, value))
        elif name == "on_output":
            add_field(record, "stream")
        else:
            for item in _items(name, value):
                add_field(record, "arg" if name == "args" else name, item)
    return record


def _only(options: Mapping[str, Any], allowed: frozenset[str], what: str) -> Parts:
    for name in options.keys() - allowed:
        if name in _Boundary.__optional_keys__:
            raise OptionError(f"{name} is set on the Sandbox, not on {what}")
        raise OptionError(f'{what} has no option called "{name}"')
    return settings(options)


def run_request(code: Content, options: Mapping[str, Any]) -> Parts:
    record = _only(options, RUN_KEYWORDS, "a run") if options else []
    add_field(record, "code", content("code", code))
    return record


def call_request(
    code: Content,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Parts:
    record = run_request(code, options)
    add_field(record, "function", content("name", name))
    if isinstance(args, str | bytes | Mapping):
        raise OptionError("args: give a list of the function's arguments")
    try:
        add_field(record, "arguments", _values.encode([list(args), dict(kwargs or {})]))
    except (TypeError, ValueError) as error:
        raise OptionError(f"the function's arguments: {error}") from None
    return record


def session_request(options: Mapping[str, Any]) -> Parts:
    return _only(options, _SESSION_KEYWORDS, "a session")


def snippet_request(code: Content, options: Mapping[str, Any]) -> Parts:
    record = _only(options, _SNIPPET_KEYWORDS, "a snippet")
    add_field(record, "code", content("code", code))
    return record
