"""Plans a task's runs, and grades its cases."""

from collections.abc import Generator, Mapping
from typing import Any

from .._errors import OptionError
from .._options import content
from .._result import Case, Result
from . import judges, suite
from .compare import Comparison
from .fields import (
    CASE_ANSWERS,
    PlannedPair,
    PlannedRun,
    check_case_fields,
    extra_fields,
    planned_run,
    refuse_together,
    require_mapping,
)

# It yields each run or pair that the task needs, is sent their results, and returns the task's.
Plan = Generator[PlannedRun | PlannedPair, list[Result], Result]


def check(task: Any) -> dict[str, Any]:
    """Returns the fields that hutch does not know."""
    require_mapping("a task", task)
    extra = extra_fields(task)
    if task.get("code") is None:
        raise OptionError("a task needs code")
    if task.get("tests") is not None:
        refuse_together(task, "tests", ("cases", "function", "checker", "interactor", "tools", "on_output"))
    elif task.get("module") is not None:
        raise OptionError("module is the name that a task's tests import, and this task has no tests")
    if task.get("interactor") is not None:
        refuse_together(task, "interactor", ("function", "checker", "tools", "on_output"))
    if task.get("cases") is None and _has_judge(task):
        raise OptionError("a checker or an interactor needs cases")
    return extra


def needs_pair(task: Mapping[str, Any]) -> bool:
    return task.get("tests") is not None or task.get("interactor") is not None


def _has_judge(task: Mapping[str, Any]) -> bool:
    return task.get("checker") is not None or task.get("interactor") is not None


def _comparison(task: Mapping[str, Any]) -> Comparison:
    how, tolerance, ignores_case = task.get("compare"), task.get("tolerance"), task.get("ignore_case")
    if how not in (None, "exact", "lines", "tokens"):
        raise OptionError(
            f'compare is "exact", "lines" or "tokens", not {str(how)[:80]!r}; for numbers, give a tolerance'
        )
    if tolerance is not None and (
        type(tolerance) not in (int, float) or not 0 <= tolerance < 1e9 or how == "exact"
    ):
        raise OptionError('tolerance is a number such as 1e-6, and does not go with compare "exact"')
    if ignores_case not in (None, False) and (
        ignores_case is not True or not (how or tolerance) or how == "exact"
    ):
        raise OptionError('ignore_case is true or false, and goes with compare "lines" or "tokens"')
    return Comparison(how == "tokens", tolerance, how == "lines", bool(ignores_case))


def _planned_case(task: Mapping[str, Any], number: int, case: Any) -> PlannedRun:
    check_case_fields(f"case {number}", case)
    if not case.keys() & CASE_ANSWERS and not _has_judge(task):
        raise OptionError(f"case {number} needs an expected_stdout or an expected_value")
    content(f"case {number}: expected_stdout", case.get("expected_stdout", ""))
    return planned_run({"collect": [], **task, **case})


def _passes(result: Result, case: Mapping[str, Any], comparison: Comparison) -> bool:
    if "expected_value" in case and not comparison.value_matches(result.value, case["expected_value"]):
        return False
    if "expected_stdout" in case:
        expected = content("expected_stdout", case["expected_stdout"])
        return result.ok and comparison.stdout_matches(result.stdout_bytes, expected)
    return result.ok


def _plan_cases(task: Mapping[str, Any]) -> Plan:
    cases = task["cases"]
    if not isinstance(cases, list | tuple) or not cases:
        raise OptionError("cases is a list of at least one case")
    comparison = _comparison(task)
    runs = [_planned_case(task, number, case) for number, case in enumerate(cases, 1)]
    graded: list[Case] = []
    shown: Result | None = None
    has_failed = False
    for run, case in zip(runs, cases, strict=True):
        if task.get("interactor") is not None:
            judged, result = yield judges.interaction(task["interactor"], run, case)
            score = judges.interactor_score(judged, result)
        else:
            (result,) = yield run
            if task.get("checker") is None:
                score = float(_passes(result, case, comparison))
            elif judges.can_be_checked(result):
                score = judges.checker_score(*(yield judges.check(task["checker"], run, case, result)))
            else:
                score = 0.0
        graded.append(Case(score == 1, result.status, result.usage, score if _has_judge(task) else None))
        shown, has_failed = shown if has_failed else result, has_failed or score != 1
        if has_failed and task.get("stop_on_failure"):
            break
    total = sum(case.passed if case.score is None else case.score for case in graded)
    return Result(**{**vars(shown), "passed": not has_failed, "cases": graded, "score": total / len(cases)})


def plan(task: Mapping[str, Any]) -> Plan:
    """Call `check` first."""
    if task.get("tests") is not None:
        return suite.grade(*(yield suite.pair(task)))
    if task.get("cases") is not None:
        return (yield from _plan_cases(task))
    return (yield planned_run(task))[0]


def with_extra(result: Result, extra: dict[str, Any]) -> Result:
    return Result(**{**vars(result), "extra": extra}) if extra else result
