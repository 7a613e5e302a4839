"""Which fields a task may have, and the request for one of its runs."""

import base64
import binascii
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import _options, _values, _wire
from .._errors import OptionError

CASE_INPUTS = frozenset({"stdin", "stdin_base64", "args", "kwargs"})
CASE_ANSWERS = frozenset({"expected_stdout", "expected_value"})
TASK_FIELDS = frozenset(
    {
        *_options.RUN_KEYWORDS,
        *CASE_INPUTS,
        *("id", "code", "function", "files_base64", "cases", "stop_on_failure"),
        *("compare", "tolerance", "ignore_case", "tests", "module", "checker", "interactor"),
    }
)
_SANDBOX_OPTIONS = _options.SandboxOptions.__optional_keys__ - TASK_FIELDS
# Data sets have many names close to these, such as `idx` and `outputs`, and a slip in them changes no grade.
_NOT_GUARDED = ("id", "output")


@dataclass(frozen=True)
class PlannedRun:
    """One run. The expected answer is left out, so no guest can see it."""

    code: Any
    options: dict[str, Any]
    function: Any = None
    arguments: tuple[Any, Any] = ((), None)
    private_fields: dict[str, bytes] = field(default_factory=dict)  # see src/untrusted/request.h

    def request(self) -> _wire.Parts:
        if self.function is None:
            record = _options.run_request(self.code, self.options)
        else:
            args, kwargs = self.arguments
            record = _options.call_request(
                self.code, self.function, args, kwargs, self.options, _values.EXACT
            )
        for name, value in self.private_fields.items():
            _wire.add_field(record, name, value)
        return record


@dataclass(frozen=True)
class PlannedPair:
    """Two runs that take turns; see src/supervisor/pair.h."""

    first: PlannedRun
    second: PlannedRun

    def request(self) -> _wire.Parts:
        record: _wire.Parts = []
        _wire.add_field(record, "first", *self.first.request())
        _wire.add_field(record, "second", *self.second.request())
        _wire.add_field(record, "second_job", b"1")
        return record


def require_mapping(what: str, fields: object) -> None:
    if not isinstance(fields, Mapping):
        raise OptionError(f"{what} is an object with named fields, not a {type(fields).__name__}")


def check_case_fields(what: str, case: Any) -> None:
    require_mapping(what, case)
    known = CASE_INPUTS | CASE_ANSWERS
    if unknown := [name for name in case if name not in known]:
        raise OptionError(
            f"{what} has no field {str(unknown[0])[:80]!r}; it takes {', '.join(sorted(known))}"
        )


def _is_one_slip_from(name: str, known: str) -> bool:
    """One letter added, dropped or changed, or two swapped. A short word with one changed is another word."""
    start = next((at for at, pair in enumerate(zip(name, known, strict=False)) if pair[0] != pair[1]), None)
    if start is None:
        return abs(len(name) - len(known)) <= 1
    name, known, may_change = name[start:], known[start:], len(known) > 4
    is_swapped = name[1::-1] + name[2:] == known
    return name[1:] == known or name == known[1:] or is_swapped or (may_change and name[1:] == known[1:])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def extra_fields(task: Mapping[Any, Any]) -> dict[str, Any]:
    """The fields that hutch does not know. Refuses one that was probably meant for hutch."""
    extra = {name: value for name, value in task.items() if name not in TASK_FIELDS}
    for name in extra:
        refusal = f"a task has no field {str(name)[:80]!r}"
        if not isinstance(name, str):
            raise OptionError(f"{refusal}; a field's name is text")
        if name in CASE_ANSWERS:
            raise OptionError(f"{refusal}; put it in one of the task's cases")
        if name in _SANDBOX_OPTIONS:
            raise OptionError(f"{refusal}; that is set on the Sandbox")
        letters = _letters(name)
        for known, known_letters in _GUARDED:
            could_be = abs(len(letters) - len(known_letters)) <= 1 and known not in task
            if could_be and _is_one_slip_from(letters, known_letters):
                raise OptionError(f"{refusal}; did you mean {known!r}? If not, rename it")
    return extra


_GUARDED = [(name, _letters(name)) for name in sorted(TASK_FIELDS | CASE_ANSWERS) if name not in _NOT_GUARDED]


def _from_base64(name: str, text: Any) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (AttributeError, binascii.Error, ValueError):
        raise OptionError(f"{name} is not base64") from None


def run_options(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `run` among a task's fields."""
    options = {
        name: value for name, value in fields.items() if name in _options.RUN_KEYWORDS and value is not None
    }
    if fields.get("stdin_base64") is not None:
        options["stdin"] = _from_base64("stdin_base64", fields["stdin_base64"])
    if encoded := fields.get("files_base64"):
        if not isinstance(encoded, Mapping) or not isinstance(options.setdefault("files", {}), Mapping):
            raise OptionError("files and files_base64 map paths to contents")
        options["files"] = {
            **options["files"],
            **{path: _from_base64(path, text) for path, text in encoded.items()},
        }
    return options


def planned_run(fields: Mapping[str, Any]) -> PlannedRun:
    options = run_options(fields)
    if fields.get("function") is None:
        if fields.get("kwargs") or "expected_value" in fields:
            raise OptionError("kwargs and expected_value need the task to name a function")
        return PlannedRun(fields["code"], options)
    arguments = options.pop("args", ()), fields.get("kwargs")
    return PlannedRun(fields["code"], options, fields["function"], arguments)


def refuse_together(task: Mapping[str, Any], name: str, others: tuple[str, ...]) -> None:
    for other in others:
        if task.get(other) is not None:
            raise OptionError(f"{name} and {other} do not go together")
