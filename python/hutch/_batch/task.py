"""One task: its fields checked, its runs planned, and its cases graded. It does no I/O."""

import base64
import binascii
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

from hutch._errors import OptionError
from hutch._options import RUN_KEYWORDS, content
from hutch._result import Case, Result

from .compare import Comparison

_INPUTS = {"stdin", "stdin_base64", "args", "kwargs"}
_TASK_FIELDS = {"id", "code", "function", "files_base64", "cases", "compare", "tolerance", "stop_on_failure"}
_CASE_FIELDS = {"expected_stdout", "expected_value"}


@dataclass(frozen=True)
class Order:
    """A use of `run` or `call`. It holds no expected answer."""

    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def give_to(self, box: Any) -> Any:
        return getattr(box, self.method)(*self.arguments, **self.keywords)


def _check_fields(what: str, fields: object, known: set[str]) -> None:
    if not isinstance(fields, Mapping):
        raise OptionError(f"{what} is an object with named fields, not a {type(fields).__name__}")
    if unknown := [name for name in fields if name not in known]:
        raise OptionError(
            f"{what} has no field {str(unknown[0])[:80]!r}; it takes {', '.join(sorted(known))}"
        )


def _from_base64(name: str, text: Any) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (AttributeError, binascii.Error, ValueError):
        raise OptionError(f"{name} is not base64") from None


def _order(fields: Mapping[str, Any]) -> Order:
    keywords = {name: value for name, value in fields.items() if name in RUN_KEYWORDS and value is not None}
    if fields.get("stdin_base64") is not None:
        keywords["stdin"] = _from_base64("stdin_base64", fields["stdin_base64"])
    if encoded := fields.get("files_base64"):
        if not isinstance(encoded, Mapping) or not isinstance(keywords.setdefault("files", {}), Mapping):
            raise OptionError("files and files_base64 map paths to contents")
        keywords["files"] = {
            **keywords["files"],
            **{path: _from_base64(path, text) for path, text in encoded.items()},
        }
    if fields.get("function") is None:
        if fields.get("kwargs") or "expected_value" in fields:
            raise OptionError("kwargs and expected_value need the task to name a function")
        return Order("run", (fields["code"],), keywords)
    return Order(
        "call", (fields["code"], fields["function"], keywords.pop("args", ()), fields.get("kwargs")), keywords
    )


def _comparison(task: Mapping[str, Any]) -> Comparison:
    how, tolerance = task.get("compare"), task.get("tolerance")
    if how not in (None, "exact", "tokens"):
        raise OptionError(
            f'compare is "exact" or "tokens", not {str(how)[:80]!r}; for numbers, give a tolerance'
        )
    if tolerance is not None and (
        type(tolerance) not in (int, float) or not 0 <= tolerance < 1e9 or how == "exact"
    ):
        raise OptionError('tolerance is a number such as 1e-6, and does not go with compare "exact"')
    return Comparison(how == "tokens", tolerance)


def _case_order(task: Mapping[str, Any], number: int, case: Any) -> Order:
    _check_fields(f"case {number}", case, _INPUTS | _CASE_FIELDS)
    if not case.keys() & _CASE_FIELDS:
        raise OptionError(f"case {number} needs an expected_stdout or an expected_value")
    content(f"case {number}: expected_stdout", case.get("expected_stdout", ""))
    return _order({"collect": [], **task, **case})


def _passes(result: Result, case: Mapping[str, Any], comparison: Comparison) -> bool:
    if "expected_value" in case and not comparison.value_matches(result.value, case["expected_value"]):
        return False
    if "expected_stdout" in case:
        expected = content("expected_stdout", case["expected_stdout"])
        return result.ok and comparison.stdout_matches(result.stdout_bytes, expected)
    return result.ok


def plan(task: Any) -> Generator[Order, Result, Result]:
    """Yields each run that the task needs, is sent its result, and returns the task's."""
    _check_fields("a task", task, {*RUN_KEYWORDS, *_INPUTS, *_TASK_FIELDS})
    if task.get("code") is None:
        raise OptionError("a task needs code")
    cases = task.get("cases")
    if cases is None:
        return (yield _order(task))
    if not isinstance(cases, list | tuple) or not cases:
        raise OptionError("cases is a list of at least one case")
    comparison = _comparison(task)
    orders = [_case_order(task, number, case) for number, case in enumerate(cases, 1)]
    graded: list[Case] = []
    shown: Result | None = None
    for order, case in zip(orders, cases, strict=True):
        result = yield order
        if all(earlier.passed for earlier in graded):
            shown = result
        graded.append(Case(_passes(result, case, comparison), result.status, result.usage))
        if not graded[-1].passed and task.get("stop_on_failure"):
            break
    return Result(**{**vars(shown), "passed": all(case.passed for case in graded), "cases": graded})


def run_task(box: Any, task: object) -> Result:
    steps = plan(task)
    try:
        order = next(steps)
        while True:
            order = steps.send(order.give_to(box))
    except StopIteration as done:
        result: Result = done.value
        return result


async def run_task_async(box: Any, task: object) -> Result:
    steps = plan(task)
    try:
        order = next(steps)
        while True:
            order = steps.send(await order.give_to(box))
    except StopIteration as done:
        result: Result = done.value
        return result
