"""Assembles the supervisor's answer to one request. It does no I/O, so all the clients share it."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import _values, _wire
from ._layout import ROLLBACK_DONE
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
        """Add a frame. Returns true once the answer is complete. Raises any error that it reports."""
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
        """The (stream, text) pairs for `on_output`. A character may be split between two frames."""
        if kind in _STREAM_NAMES and kind not in self._decoders:
            self._decoders[kind] = codecs.getincrementaldecoder("utf-8")("replace")
        for stream, decoder in self._decoders.items():
            if kind in (stream, _wire.RESULT):
                text = decoder.decode(body) if kind == stream else decoder.decode(b"", True)
                if text:
                    yield _STREAM_NAMES[stream], text

    def result(self, sandbox: SandboxInfo) -> Result:
        outcome = _wire.Outcome._make(_wire.OUTCOME.unpack(self.last))
        # `Result(...)` sets each frozen field with a call, which measurably slows a short run.
        result = object.__new__(Result)
        vars(result).update(
            {
                "status": _wire.STATUSES[outcome.status],
                "exit_code": outcome.exit_code if outcome.exit_code >= 0 else None,
                "signal": outcome.signal if outcome.signal >= 0 else None,
                "session_ended": outcome.session_ended,
                "rolled_back": outcome.rolled_back == ROLLBACK_DONE,
                "stdout_bytes": b"".join(self.streams[_wire.STDOUT]),
                "stderr_bytes": b"".join(self.streams[_wire.STDERR]),
                "truncated": outcome.truncated,
                "error": None,
                "value": None,
                "outputs": [],
                "files": self.files,
                "usage": Usage(outcome.wall_us / 1000, outcome.cpu_us / 1000, outcome.peak_memory_bytes),
                "limits_hit": _limit_names(outcome.limits_hit) if outcome.limits_hit else [],
                "limit_values": {},
                "denied": [],
                "sandbox": sandbox,
                "passed": None,
                "score": None,
                "cases": [],
                "tests": [],
                "limits_hit_by": None,
                "extra": {},
            }
        )
        if self._others:
            vars(result).update(self._optional_fields())
        return result

    def _optional_fields(self) -> dict[str, Any]:
        found: dict[str, Any] = {"outputs": [], "denied": self._denials()}
        for kind, body in self._others:
            if kind == _wire.VALUE:
                found["value"] = _values.decode(body)
            elif kind == _wire.DISPLAY and isinstance(bundle := _values.decode(body), dict):
                found["outputs"].append({key: data for key, data in bundle.items() if isinstance(key, str)})
            elif kind == _wire.LIMIT_VALUES:
                found["limit_values"] = dict(_wire.fields(body))
            elif kind == _wire.EXCEPTION:
                parts = dict(_wire.fields(body))
                found["error"] = GuestError(*(parts.get(key, "") for key in ("type", "message", "traceback")))
        return found

    def _denials(self) -> list[Denial]:
        """Each once, in the order first seen. They are compared as bytes, as in src/client/result.c."""
        bodies = dict.fromkeys(body for kind, body in self._others if kind == _wire.DENIED)
        return [Denial(*body.decode(errors="replace").partition("\0")[::2]) for body in bodies]


def _limit_names(bits: int) -> list[str]:
    return [name for bit, name in enumerate(_wire.LIMITS) if bits >> bit & 1]


def cancelled(sandbox: SandboxInfo) -> Result:
    """The result of a run that was cancelled before it was sent."""
    return Result(status="cancelled", usage=Usage(0, 0, 0), sandbox=sandbox)


def tool_call(tools: Tools | None, body: bytes) -> Callable[[], Any]:
    """The call that a guest asked for. Raises if there is no such tool, or the arguments are malformed."""
    name, _, arguments = body.partition(b"\0")
    function = (tools or {})[name.decode()]
    args, kwargs = _values.decode(arguments)
    if not isinstance(args, list) or not isinstance(kwargs, dict):
        raise TypeError("a tool's arguments are a list and a mapping")
    return partial(function, *args, **kwargs)


def tool_value(value: object) -> bytes:
    return b'{"value":%b}' % _values.encode(value)


def tool_error(error: Exception) -> bytes:
    """The reply for a tool that raised. The guest gets the error's name and message, but no traceback."""
    is_key = isinstance(error, KeyError) and len(error.args) == 1
    message = str(error.args[0] if is_key else error)
    return _values.encode({"type": type(error).__name__, "message": message[:_MESSAGE_MAX_CHARS]})
