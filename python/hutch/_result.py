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
    """The guest's uncaught exception, as the guest reported it."""

    type: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Usage:
    """The time and memory that a run used, measured outside the guest."""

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
    """How a run was isolated, and which interpreter and image it used."""

    isolation: str
    layers: list[str]
    python: str
    image: str | None = None
    image_digest: str | None = None
    # What the user should know about how a local Sandbox was set up. It is not in a result's JSON form.
    notices: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Case:
    """How one of a task's `cases` went."""

    passed: bool
    status: str
    usage: Usage
    score: float | None = None  # what the task's checker or interactor gave, if it has one


@dataclass(frozen=True)
class TestOutcome:
    """How one of a task's `tests` went. `message` says why it failed, and is empty if it passed."""

    __test__ = False  # or pytest would try to collect this class

    name: str
    passed: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of a run, call or snippet. docs/results.md describes each field."""

    status: str
    exit_code: int | None = None
    signal: int | None = None
    session_ended: bool = False
    rolled_back: bool = False
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    truncated: bool = False
    error: GuestError | None = None
    value: Any = None
    outputs: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    usage: Usage
    limits_hit: list[str] = field(default_factory=list)
    limit_values: dict[str, str] = field(default_factory=dict)
    denied: list[Denial] = field(default_factory=list)
    sandbox: SandboxInfo = field(repr=False)
    # Only for a task; see docs/grading.md.
    passed: bool | None = None
    score: float | None = None
    cases: list[Case] = field(default_factory=list)
    tests: list[TestOutcome] = field(default_factory=list)
    limits_hit_by: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def stdout(self) -> str:
        """The output as text, with invalid UTF-8 replaced."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """The output as text, with invalid UTF-8 replaced."""
        return self.stderr_bytes.decode(errors="replace")

    def to_text(self, max_chars: int = 4000) -> str:
        """A short summary for a language model."""
        from ._text import to_text

        return to_text(self, max_chars)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, as `hutch run --json` prints it."""
        return {
            "status": self.status,
            "exit_code": self.exit_code,
            "signal": self.signal,
            "session_ended": self.session_ended,
            **({"rolled_back": True} if self.rolled_back else {}),
            **_stream("stdout", self.stdout_bytes),
            **_stream("stderr", self.stderr_bytes),
            "truncated": self.truncated,
            "error": dataclasses.asdict(self.error) if self.error else None,
            "value": None if self.value is None else _tagged(self.value),
            "outputs": [*map(_tagged, self.outputs)],
            "files": {path: base64.b64encode(data).decode() for path, data in self.files.items()},
            "usage": dict(vars(self.usage)),
            "limits_hit": list(self.limits_hit),
            **({"limit_values": dict(self.limit_values)} if self.limit_values else {}),
            "denied": [dataclasses.asdict(denial) for denial in self.denied],
            "sandbox": {
                **{name: getattr(self.sandbox, name) for name in _json_keys(SandboxInfo)},
                "layers": list(self.sandbox.layers),
            },
            **(self._grade_dict() if self.cases or self.tests else {}),
            **({"extra": _tagged(self.extra)} if self.extra else {}),
        }

    def _grade_dict(self) -> dict[str, Any]:
        grade: dict[str, Any] = {
            "passed": self.passed,
            **({} if self.score is None else {"score": self.score}),
        }
        if self.tests:
            return grade | {
                "tests": [{**vars(test)} for test in self.tests],
                "limits_hit_by": self.limits_hit_by,
            }
        cases = map(dataclasses.asdict, self.cases)
        return grade | {
            "cases": [{key: part for key, part in case.items() if part is not None} for case in cases]
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Result":
        """Read the JSON form. Keys that a later release added are ignored."""
        return cls(
            status=data["status"],
            exit_code=data["exit_code"],
            signal=data["signal"],
            session_ended=data["session_ended"],
            rolled_back=data.get("rolled_back", False),
            stdout_bytes=_stream_bytes(data, "stdout"),
            stderr_bytes=_stream_bytes(data, "stderr"),
            truncated=data["truncated"],
            error=_part(GuestError, data["error"]) if data["error"] else None,
            value=_untagged(data["value"]),
            outputs=_untagged(data["outputs"]),
            files={path: base64.b64decode(text) for path, text in data["files"].items()},
            usage=_part(Usage, data["usage"]),
            limits_hit=list(data["limits_hit"]),
            limit_values=dict(data.get("limit_values", {})),
            denied=[_part(Denial, denial) for denial in data["denied"]],
            sandbox=_part(SandboxInfo, data["sandbox"]),
            passed=data.get("passed"),
            score=data.get("score"),
            cases=[
                _part(Case, {"score": None, **case, "usage": _part(Usage, case["usage"])})
                for case in data.get("cases", ())
            ],
            tests=[_part(TestOutcome, test) for test in data.get("tests", ())],
            limits_hit_by=data.get("limits_hit_by"),
            extra=_untagged(data.get("extra", {})),
        )


def _stream(name: str, data: bytes) -> dict[str, str]:
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {name: data.decode(errors="replace"), f"{name}_base64": base64.b64encode(data).decode()}


def _stream_bytes(data: Mapping[str, Any], name: str) -> bytes:
    exact = data.get(f"{name}_base64")
    return base64.b64decode(exact) if exact else str(data[name]).encode()


def _json_keys(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if each.compare]


def _part(kind: Any, data: Mapping[str, Any]) -> Any:
    return kind(**{name: data[name] for name in _json_keys(kind)})


def _tagged(value: object) -> Any:
    return json.loads(_values.encode(value, _values.RICH))


def _untagged(data: Any) -> Any:
    if isinstance(data, list):
        return [_untagged(item) for item in data]
    if isinstance(data, dict):
        return _values.untag({key: _untagged(item) for key, item in data.items()})
    return data
