"""Which keywords each method takes, and how they are encoded. The supervisor checks their values."""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from . import _values
from ._errors import OptionError
from ._keywords import LIST_OPTIONS, Duration, RunScope, SandboxScope, SessionScope, Size, SnippetScope
from ._keywords import StrPath as StrPath
from ._wire import Parts, add_field

if TYPE_CHECKING:
    from ._checkpoint import AsyncCheckpoint, Checkpoint

Content = str | bytes
Command = str | Sequence[StrPath]
OutputHandler = Callable[[str, str], object]
Tasks = Iterable[Mapping[str, Any]]
Tools = Mapping[str, Callable[..., Any]]


class _Inputs(TypedDict, total=False):
    files: Mapping[str, Content] | None
    collect: Sequence[str] | None
    tools: Tools | None


class _CodeOptions(SnippetScope, total=False):
    stdin: Content | None
    on_output: OutputHandler | None


class SnippetOptions(_CodeOptions, total=False):
    context: str | None
    restart: bool | None
    cwd: StrPath | None
    local_env: Mapping[str, str] | None
    structured: bool | None
    atomic: bool | None
    recover: bool | None


class CallOptions(_CodeOptions, RunScope, _Inputs, total=False):
    pass


class RunOptions(CallOptions, total=False):
    args: Sequence[str] | None


class ForkOptions(SnippetScope, RunScope, SessionScope, _Inputs, total=False):
    reseed: bool | None


class SessionOptions(ForkOptions, total=False):
    checkpoint: "Checkpoint | AsyncCheckpoint | str | None"


class _ProcessOptions(TypedDict, total=False):
    cwd: StrPath | None
    env: Mapping[str, str] | None
    stdin: Content | None
    output: Size | None
    keep_running: bool | None


class StartOptions(_ProcessOptions, total=False):
    keep_output: bool | None
    terminal: bool | None
    columns: int | None
    rows: int | None


class CommandOptions(_ProcessOptions, total=False):
    on_output: OutputHandler | None
    timeout: Duration | None
    cpu_time: Duration | None


class ExecOptions(_CodeOptions, RunScope, total=False):
    cwd: StrPath | None
    files: Mapping[str, Content] | None
    collect: Sequence[str] | None


class _NotForRuns(SessionScope, SandboxScope, total=False):
    pass


class SandboxOptions(SnippetScope, RunScope, _NotForRuns, total=False):
    pass


class AllOptions(RunOptions, _NotForRuns, total=False):
    pass


RUN_KEYWORDS = RunOptions.__optional_keys__
_SNIPPET_KEYWORDS = SnippetOptions.__optional_keys__
_SESSION_KEYWORDS = SessionOptions.__optional_keys__
_IN_A_SESSION = "a command in a session"
_LISTS = (*LIST_OPTIONS, "args", "collect", "local_env")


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


def _posix_path(path: Any) -> Any:
    """The guest runs on Linux, so a path object from Windows must not keep its backslashes."""
    return path.as_posix() if hasattr(path, "as_posix") else os.fspath(path)


def _text(name: str, value: object) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str | bytes | os.PathLike):
        return content(name, _posix_path(value))
    if not hasattr(value, "__float__"):
        raise OptionError(f"{name}: cannot use a value of type {type(value).__name__}")
    return str(value).encode()


def path_bytes(path: object) -> bytes:
    """Encode a workspace path. It normalises spellings such as ./a; the supervisor refuses unsafe paths."""
    if not isinstance(path, str | os.PathLike) or "\0" in (text := _posix_path(path)):
        raise OptionError(f"files: {path!r} is not a path")
    return content("files", text if ".." in text.split("/") or not text else posixpath.normpath(text))


def _items(name: str, value: Any) -> Iterable[bytes]:
    if name in ("env", "local_env") and isinstance(value, Mapping):
        if wrong := [key for key in value if "=" in str(key)]:
            raise OptionError(f"{name}: the name {wrong[0]!r} holds '='")
        return [b"%b=%b" % (_text(name, key), _text(name, item)) for key, item in value.items()]
    if name in ("mounts", "overlays") and isinstance(value, Mapping):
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
        if name in _NotForRuns.__optional_keys__:
            raise OptionError(f"{name} is set on the Sandbox, not on {what}")
        if name in _SESSION_KEYWORDS and what == _IN_A_SESSION:
            raise OptionError(f"{name} is set on the session, not on one of its commands")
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
    mode: int = _values.RICH,
) -> Parts:
    record = run_request(code, options)
    add_field(record, "function", content("name", name))
    if isinstance(args, str | bytes | Mapping):
        raise OptionError("args: give a list of the function's arguments")
    try:
        add_field(record, "arguments", _values.encode([list(args), dict(kwargs or {})], mode))
    except (TypeError, ValueError) as error:
        raise OptionError(f"the function's arguments: {error}") from None
    return record


def session_request(options: Mapping[str, Any]) -> Parts:
    return _only(options, _SESSION_KEYWORDS, "a session")


def snippet_request(code: Content, options: Mapping[str, Any]) -> Parts:
    record = _only(options, _SNIPPET_KEYWORDS, "a snippet")
    add_field(record, "code", content("code", code))
    return record


def _add_command(record: Parts, command: object) -> Parts:
    if isinstance(command, str | bytes):
        add_field(record, "command", content("command", command))
    elif isinstance(command, Sequence):
        for argument in command:
            add_field(record, "arg", _text("command", argument))
    else:
        raise OptionError("command: give text for the shell, or a list of a program and its arguments")
    return record


def exec_request(command: Command, options: Mapping[str, Any]) -> Parts:
    record = _only(options, ExecOptions.__optional_keys__, "a command")
    add_field(record, "exec")
    return _add_command(record, command)


def command_fields(command: Command, options: Mapping[str, Any]) -> Parts:
    return _add_command(_only(options, CommandOptions.__optional_keys__, _IN_A_SESSION), command)


def start_fields(command: Command, options: Mapping[str, Any]) -> Parts:
    return _add_command(_only(options, StartOptions.__optional_keys__, "a background process"), command)


def operation_fields(**values: object) -> Parts:
    """Those that are None are left out."""
    record: Parts = []
    for name, value in values.items():
        if name in ("path", "to"):
            add_field(record, name, path_bytes(value))
        elif name == "data":
            add_field(record, name, content(name, value))
        elif value is not None:
            add_field(record, name, _text(name, value))
    return record
