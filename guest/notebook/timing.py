"""`%time` and `%timeit`, which print what IPython's do."""

import _ast
import os
import re
import time
from collections.abc import Callable
from typing import Any

from . import syntax
from .call import Call, UsageError, finishers

_TIMEIT_OPTION = re.compile(r"-(?:([nr]) *(\d+)|([oq]+))(?: +|$)")
_TIMEIT_LOOP = """
def inner(_loops, _timer):
    _start = _timer()
    for _ in _loops:
        pass
    return _timer() - _start
"""


def _duration(seconds: float) -> str:
    if seconds >= 60:
        return f"{int(seconds // 60)}min {int(seconds % 60)}s"
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "μs"))
    scale, unit = next((each for each in units if seconds >= each[0] * 0.9995), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}"


def _start_clock() -> Callable[[], bool]:
    """Returns a function that prints the times since now."""
    before, started = os.times(), time.perf_counter()

    def report() -> bool:
        wall, after = time.perf_counter() - started, os.times()
        user, system = after.user - before.user, after.system - before.system
        print(
            f"CPU times: user {_duration(user)}, sys: {_duration(system)}, total: {_duration(user + system)}"
        )
        print(f"Wall time: {_duration(wall)}")
        return False

    return report


def _parse(text: str, call: Call, first_line: int) -> Any:
    """The code may hold magics itself. Its lines get the numbers that they have in the snippet."""
    source = "\n" * (first_line - 1) + syntax.translate(text)[0]
    tree = call.compile(source, "exec", _ast.PyCF_ONLY_AST)
    syntax.forget_columns(tree, set(range(first_line, source.count("\n") + 2)))
    return tree


def time_cell(call: Call) -> None:
    if call.argument:
        raise UsageError("%%time takes nothing on its own line; put the code below it")
    finishers.append(_start_clock())


def time_line(call: Call) -> object:
    tree = _parse(call.argument, call, call.line)
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    parts = [call.compile(tree, "exec")]
    if last:
        parts.append(call.compile(_ast.Expression(last), "eval"))
    variables, report = call.variables(), _start_clock()
    values = [eval(code, variables) for code in parts]
    report()
    return None if call.argument.endswith(";") else values[-1]


class Timings:
    """What `%timeit -o` returns. The times are seconds for one loop."""

    def __init__(self, loops: int, all_runs: list[float]) -> None:
        self.loops, self.repeat, self.all_runs = loops, len(all_runs), all_runs
        self.timings = [seconds / loops for seconds in all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average = sum(self.timings) / self.repeat
        self.stdev = (sum((each - self.average) ** 2 for each in self.timings) / self.repeat) ** 0.5

    def __repr__(self) -> str:
        runs = (
            f"{self.repeat} run{'s' * (self.repeat != 1)}, {self.loops:,} loop{'s' * (self.loops != 1)} each"
        )
        return f"{_duration(self.average)} ± {_duration(self.stdev)} per loop (mean ± std. dev. of {runs})"


def _timeit_options(text: str) -> tuple[dict[str, int], str]:
    options: dict[str, int] = {}
    while found := _TIMEIT_OPTION.match(text):
        options |= {found[1]: int(found[2])} if found[1] else dict.fromkeys(found[3], 1)
        text = text[found.end() :]
    return options, text


def _loop(setup: Any, statements: Any, call: Call) -> Any:
    """As the timeit module's own, but with the snippet's file name and line numbers."""
    tree: Any = call.compile(_TIMEIT_LOOP, "exec", _ast.PyCF_ONLY_AST)
    for node in syntax.walk(tree):
        node.lineno = node.end_lineno = call.line
    syntax.forget_columns(tree, {call.line})
    function = tree.body[0]
    function.body[1].body = statements
    function.body[:0] = setup
    defined: dict[str, Any] = {}
    exec(call.compile(tree, "exec"), call.variables(), defined)
    return defined["inner"]


def timeit(call: Call) -> Timings | None:
    from timeit import Timer

    options, text = _timeit_options(call.argument)
    line, body = _parse(text, call, call.line).body, _parse(call.body, call, call.line + 1).body
    if not (line or body) or 0 in options.values():
        raise UsageError(f"write it as: {call.name} [-n LOOPS] [-r RUNS] [-o] [-q] STATEMENT")
    timer = Timer()
    vars(timer)["inner"] = _loop(line if body else [], body or line, call)
    loops = options.get("n") or timer.autorange()[0]
    timings = Timings(loops, timer.repeat(options.get("r", 7), loops))
    if "q" not in options:
        print(timings)
    return timings if "o" in options else None
