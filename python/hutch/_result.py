"""What a run gives back."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _values


@dataclass(frozen=True)
class GuestError:
    """The guest's uncaught exception, in its own words."""

    type: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Usage:
    """Measured outside the guest."""

    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Denial:
    """A host, tool or system call that was refused."""

    kind: str
    target: str


@dataclass(frozen=True)
class SandboxInfo:
    """The boundary that a run was behind."""

    isolation: str
    layers: list[str]
    python: str
    image: str | None = None
    image_digest: str | None = None


@dataclass(frozen=True)
class Case:
    """How one of a task's `cases` went."""

    passed: bool
    status: str
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of a run, call or snippet. docs/results.md describes each field."""

    status: str
    exit_code: int | None = None
    signal: int | None = None
    session_ended: bool = False
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    truncated: bool = False
    error: GuestError | None = None
    value: Any = None
    outputs: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    usage: Usage
    limits_hit: list[str] = field(default_factory=list)
    denied: list[Denial] = field(default_factory=list)
    sandbox: SandboxInfo = field(repr=False)
    # Only for a task with `cases`. The fields above are then those of the first that failed, or of the last.
    passed: bool | None = None
    cases: list[Case] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def stdout(self) -> str:
        """As text, with invalid UTF-8 replaced."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """As text, with invalid UTF-8 replaced."""
        return self.stderr_bytes.decode(errors="replace")

    def to_text(self, max_chars: int = 4000) -> str:
        """A compact account for a language model."""
        from ._text import to_text

        return to_text(self, max_chars)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, as `hutch run --json` prints it."""
        return {
            "status": self.status,
            "exit_code": self.exit_code,
            "signal": self.signal,
            "session_ended": self.session_ended,
            **_stream("stdout", self.stdout_bytes),
            **_stream("stderr", self.stderr_bytes),
            "truncated": self.truncated,
            "error": dataclasses.asdict(self.error) if self.error else None,
            "value": None if self.value is None else json.loads(_values.encode(self.value)),
            "outputs": [json.loads(_values.encode(bundle)) for bundle in self.outputs],
            "files": {path: base64.b64encode(data).decode() for path, data in self.files.items()},
            "usage": dict(vars(self.usage)),
            "limits_hit": list(self.limits_hit),
            "denied": [dataclasses.asdict(denial) for denial in self.denied],
            "sandbox": {**vars(self.sandbox), "layers": list(self.sandbox.layers)},
            **(
                {"passed": self.passed, "cases": [*map(dataclasses.asdict, self.cases)]} if self.cases else {}
            ),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Result":
        """Read the JSON form. Keys that a later release added are ignored."""
        return cls(
            status=data["status"],
            exit_code=data["exit_code"],
            signal=data["signal"],
            session_ended=data["session_ended"],
            stdout_bytes=_stream_bytes(data, "stdout"),
            stderr_bytes=_stream_bytes(data, "stderr"),
            truncated=data["truncated"],
            error=_part(GuestError, data["error"]) if data["error"] else None,
            value=_untagged(data["value"]),
            outputs=_untagged(data["outputs"]),
            files={path: base64.b64decode(text) for path, text in data["files"].items()},
            usage=_part(Usage, data["usage"]),
            limits_hit=list(data["limits_hit"]),
            denied=[_part(Denial, denial) for denial in data["denied"]],
            sandbox=_part(SandboxInfo, data["sandbox"]),
            passed=data.get("passed"),
            cases=[
                _part(Case, {**case, "usage": _part(Usage, case["usage"])}) for case in data.get("cases", ())
            ],
        )


def _stream(name: str, data: bytes) -> dict[str, str]:
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {name: data.decode(errors="replace"), f"{name}_base64": base64.b64encode(data).decode()}


def _stream_bytes(data: Mapping[str, Any], name: str) -> bytes:
    exact = data.get(f"{name}_base64")
    return base64.b64decode(exact) if exact else str(data[name]).encode()


def _part(kind: Any, data: Mapping[str, Any]) -> Any:
    return kind(**{each.name: data[each.name] for each in dataclasses.fields(kind)})


def _untagged(data: Any) -> Any:
    if isinstance(data, list):
        return [_untagged(item) for item in data]
    if isinstance(data, dict):
        return _values.untag({key: _untagged(item) for key, item in data.items()})
    return data
