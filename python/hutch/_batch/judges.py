"""Checkers and interactors. Each runs in a sandbox of its own, with the Sandbox's limits."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .. import _values
from .._errors import SandboxError
from .._options import content
from .._result import Result
from .fields import PlannedPair, PlannedRun

_VERDICT_KEY = "application/vnd.hutch.verdict"  # guest/grading/interactive.py sends it
# The exit codes of testlib's interactors, and of those in the ICPC's problem format.
_SCORES = {None: 1.0, 0: 1.0, 42: 1.0, 1: 0.0, 2: 0.0, 43: 0.0}


def _text(name: str, value: object) -> str:
    return content(name, value).decode(errors="replace")


def _broken(judge: str, result: Result) -> SandboxError:
    if result.error:
        return SandboxError(f"the {judge} is broken: {result.error.type}: {result.error.message[:500]}")
    return SandboxError(f"the {judge} is broken: its status is {result.status}")


def can_be_checked(result: Result) -> bool:
    """A value that nests too deep to be an argument is the solution's failure, not an error in the task."""
    try:
        _values.encode([[result.value]], _values.EXACT)
    except ValueError:
        return False
    return result.ok


def check(source: object, run: PlannedRun, case: Mapping[str, Any], result: Result) -> PlannedRun:
    arguments: list[Any]
    if run.function is None:
        expected = _text("expected_stdout", case.get("expected_stdout", ""))
        arguments = [_text("stdin", run.options.get("stdin", "")), expected, result.stdout]
    else:
        arguments = [list(run.arguments[0]), case.get("expected_value"), result.value]
    return PlannedRun(content("checker", source), {"collect": []}, "check", (arguments, None))


def checker_score(result: Result) -> float:
    if not result.ok:
        raise _broken("checker", result)
    if not isinstance(result.value, int | float) or not 0 <= result.value <= 1:
        raise SandboxError(
            f"the checker is broken: it returned {result.value!r:.80}, not a bool or a score from 0 to 1"
        )
    return float(result.value)


def interaction(source: object, run: PlannedRun, case: Mapping[str, Any]) -> PlannedPair:
    """The case's input and answer go to the interactor alone."""
    options = dict(run.options)
    files = {"input.txt": options.pop("stdin", ""), "answer.txt": case.get("expected_stdout", "")}
    own = {"files": files, "args": list(files), "collect": []}
    return PlannedPair(
        PlannedRun(content("interactor", source), own, private_fields={"role": b"interactor"}),
        dataclasses.replace(run, options=options, private_fields={"role": b"contestant"}),
    )


def interactor_score(interactor: Result, solution: Result) -> float:
    """An interactor that fails after the solution's output has ended was only expecting more of it."""
    verdict = next(
        (each[_VERDICT_KEY] for each in reversed(interactor.outputs) if _VERDICT_KEY in each), None
    )
    if verdict is None or verdict["is_broken"]:
        raise _broken("interactor", interactor)
    code = verdict["code"]
    is_score = isinstance(code, float) and 0 <= code <= 1
    if not is_score and code not in _SCORES:
        raise SandboxError(f"the interactor is broken: it exited with {code!r:.80}")
    if verdict["has_raised"] or not solution.ok:
        return 0.0
    return float(code) if is_score else _SCORES[code]
