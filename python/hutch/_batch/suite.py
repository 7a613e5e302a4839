"""A task with `tests`: the pair of runs that it needs, and the result that theirs add up to."""

import keyword
from collections.abc import Mapping
from typing import Any

from .. import _values
from .._errors import OptionError
from .._options import content
from .._result import Result, TestOutcome
from .fields import PlannedPair, PlannedRun, run_options

_REPORT_KEY = "application/vnd.hutch.test"  # guest/grading/report.py sends these


def pair(task: Mapping[str, Any]) -> PlannedPair:
    module = "solution" if task.get("module") is None else task["module"]
    if (
        not isinstance(module, str)
        or not module.isidentifier()
        or keyword.iskeyword(module)
        or module[:2] == "__"
    ):
        raise OptionError(f"module is a name that can be imported, such as two_fer, not {module!r:.80}")
    options = {"collect": [], **run_options(task)}
    # The solution's stdin and arguments are its own. Files, variables and limits are the same for both.
    shared = {name: value for name, value in options.items() if name not in ("stdin", "args")}
    tests = {"role": b"tests", "filename": f"{module}_test.py".encode(), "arguments": _values.encode(module)}
    solution = {"role": b"solution", "filename": f"{module}.py".encode()}
    return PlannedPair(
        PlannedRun(content("tests", task["tests"]), {**shared, "collect": []}, private_fields=tests),
        PlannedRun(task["code"], options, private_fields=solution),
    )


def _why_stopped(side: str, result: Result) -> str | None:
    if result.ok:
        return None
    if result.limits_hit and result.status != "error":
        return f"the {side} met the limit {' and '.join(result.limits_hit)}"
    if result.error:
        return f"the {side} raised {result.error.type}: {result.error.message[:500]}"
    return f"the {side} ended early, with status {result.status}"


def _read_reports(result: Result) -> tuple[list[TestOutcome], list[str], str | None]:
    """The tests that ran, the names of those that were expected and did not, and why the suite stopped."""
    outcomes: list[TestOutcome] = []
    expected: dict[str, None] = {}
    problem: str | None = "the tests ended early"
    for kind, *parts in (each[_REPORT_KEY] for each in result.outputs if _REPORT_KEY in each):
        if kind == "expect":
            expected.update(dict.fromkeys(parts[0]))
        elif kind == "finish":
            problem = parts[0]
        else:
            expected.pop(parts[0], None)
            outcomes += [TestOutcome(*parts)] if kind == "test" else []
    return outcomes, [*expected], problem


def grade(tests: Result, solution: Result) -> Result:
    outcomes, missing, problem = _read_reports(tests)
    # A side that stops takes the other with it. The solution has the turn whenever it stops.
    cause = _why_stopped("tests", tests) or _why_stopped("solution", solution) or problem
    if cause and problem:
        outcomes = [
            TestOutcome(each.name, False, cause) if each.message == problem else each for each in outcomes
        ]
    outcomes += [TestOutcome(name, False, cause or "it did not run") for name in missing]
    if not outcomes or (cause and all(each.passed for each in outcomes)):
        outcomes.append(TestOutcome("suite", False, cause or "no test ran"))
    shown = solution if tests.ok else tests
    limited = "tests" if tests.limits_hit and (shown is tests or not solution.limits_hit) else "solution"
    limits = tests if limited == "tests" else solution
    return Result(
        **{
            **vars(solution),
            **{name: getattr(shown, name) for name in ("status", "exit_code", "signal", "error")},
            "stdout_bytes": solution.stdout_bytes + tests.stdout_bytes,
            "stderr_bytes": solution.stderr_bytes + tests.stderr_bytes,
            "truncated": solution.truncated or tests.truncated,
            "limits_hit": limits.limits_hit,
            "limit_values": limits.limit_values,
            "limits_hit_by": limited if limits.limits_hit else None,
            "passed": all(each.passed for each in outcomes),
            "score": sum(each.passed for each in outcomes) / len(outcomes),
            "tests": outcomes,
        }
    )
