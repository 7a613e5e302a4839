"""Assembles the supervisor's answer to one request. It does no I/O, so both Sandboxes share it."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import _values, _wire
from ._options import Tools
from ._result import Denial, GuestError, Result, SandboxInfo, Usage

_STREAM_NAMES = {_wire.STDOUT: "stdout", _wire.STDERR: "stderr"}
_MESSAGE_MAX_CHARS = 4000


class Answer:
    def __init__(self) -> None:
        self.streams: dict[int, list[bytes]] = {_wire.STDOUT: [], _wire.STDERR: []}
        self.files: dict[str, bytes] = {}
        self.last = b""  # the body of the frame that ended it
        self._others: list[tuple[int, bytes]] = []
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}

    def take(self, kind: int, name: bytes, body: bytes) -> bool:
        """Returns true once the answer is whole. Raises what the supervisor reports."""
        if kind in self.streams:
            self.streams[kind].append(body)
        elif kind in (_wire.RESULT, _wire.DONE, _wire.READY):
            self.last = body
            return True
        elif kind == _wire.FILE:
            self.files[name.decode()] = body
        elif kind == _wire.FAILED:
            raise _wire.failure(body)
        else:
            self._others.append((kind, body))
        return False

    def texts(self, kind: int, body: bytes) -> Iterator[tuple[str, str]]:
        """What `on_output` is to be told of a frame. A character may be split between two."""
        if kind in _STREAM_NAMES and kind not in self._decoders:
            self._decoders[kind] = codecs.getincrementaldecoder("utf-8")("replace")
        for stream, decoder in self._decoders.items():
            if kind in (stream, _wire.RESULT):
                text = decoder.decode(body) if kind == stream else decoder.decode(b"", True)
                if text:
                    yield _STREAM_NAMES[stream], text

    def result(self, sandbox: SandboxInfo) -> Result:
        status, truncated, ended, code, signal, hit, wall_us, cpu_us, peak = _wire.OUTCOME.unpack(self.last)
        # Not `Result(...)`: a frozen dataclass sets each field with a call, which shows in a short run.
        result = object.__new__(Result)
        vars(result).update(
            {
                "status": _wire.STATUSES[status],
                "exit_code": code if code >= 0 else None,
                "signal": signal if signal >= 0 else None,
                "session_ended": ended,
                "stdout_bytes": b"".join(self.streams[_wire.STDOUT]),
                "stderr_bytes": b"".join(self.streams[_wire.STDERR]),
                "truncated": truncated,
                "error": None,
                "value": None,
                "outputs": [],
                "files": self.files,
                "usage": Usage(wall_us / 1000, cpu_us / 1000, peak),
                "limits_hit": [name for bit, name in enumerate(_wire.LIMITS) if hit >> bit & 1]
                if hit
                else [],
                "denied": [],
                "sandbox": sandbox,
                "passed": None,
                "cases": [],
            }
        )
        if self._others:
            vars(result).update(self._rarer_fields())
        return result

    def _rarer_fields(self) -> dict[str, Any]:
        found: dict[str, Any] = {"outputs": [], "denied": []}
        for kind, body in self._others:
            if kind == _wire.VALUE:
                found["value"] = _values.decode(body)
            elif kind == _wire.DISPLAY and isinstance(bundle := _values.decode(body), dict):
                found["outputs"].append({key: data for key, data in bundle.items() if isinstance(key, str)})
            elif kind == _wire.EXCEPTION:
                parts = dict(_wire.fields(body))
                found["error"] = GuestError(*(parts.get(key, "") for key in ("type", "message", "traceback")))
            elif kind == _wire.DENIED:
                what, _, target = body.decode(errors="replace").partition("\0")
                if Denial(what, target) not in found["denied"]:
                    found["denied"].append(Denial(what, target))
        return found


def cancelled(sandbox: SandboxInfo) -> Result:
    """For a run that was cancelled before the supervisor heard of it."""
    return Result(status="cancelled", usage=Usage(0, 0, 0), sandbox=sandbox)


def tool_call(tools: Tools | None, body: bytes) -> Callable[[], Any]:
    """The call that a guest asked for. Raises if there is no such tool, or the arguments are misshapen."""
    name, _, arguments = body.partition(b"\0")
    function = (tools or {})[name.decode()]
    args, kwargs = _values.decode(arguments)
    if not isinstance(args, list) or not isinstance(kwargs, dict):
        raise TypeError("a tool's arguments are a list and a mapping")
    return partial(function, *args, **kwargs)


def tool_value(value: object) -> bytes:
    return b'{"value":%b}' % _values.encode(value)


def tool_error(error: Exception) -> bytes:
    """Its name and message cross the boundary; its traceback does not."""
    is_key = isinstance(error, KeyError) and len(error.args) == 1
    message = str(error.args[0] if is_key else error)
    return _values.encode({"type": type(error).__name__, "message": message[:_MESSAGE_MAX_CHARS]})
