"""Whole batches, from a Sandbox that has not been opened yet, against bubblewrap on every core."""

import gzip
import json
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import hutch

from ._baselines import bubblewrap, output
from ._tools import CORES, Row, median_ms

HUMANEVAL = Path(__file__).parents[2] / "shared" / "data" / "HumanEval.jsonl.gz"
CONTEST_PROGRAM = """\
import sys
from bisect import bisect_left
from collections import Counter
from typing import List
def longest_rise(numbers: List[int]) -> int:
    tails: List[int] = []
    for number in numbers:
        at = bisect_left(tails, number)
        tails[at : at + 1] = [number]
    return len(tails)
numbers = list(map(int, sys.stdin.read().split()))
print(longest_rise(numbers), max(Counter(numbers).values()))
"""


def humaneval_tasks(quick: bool) -> list[dict[str, Any]]:
    with gzip.open(HUMANEVAL, "rt") as lines:
        rows = [json.loads(line) for line in lines][: 4 if quick else None]
    return [
        {
            "code": row["prompt"] + row["canonical_solution"],
            "tests": f"{row['test']}\ncheck({row['entry_point']})\n",
        }
        for row in rows
    ]


def humaneval_programs(quick: bool) -> list[str]:
    return [f"{task['code']}\n{task['tests']}" for task in humaneval_tasks(quick)]


def under_bubblewrap(runs: Sequence[tuple[str, str]]) -> tuple[float, list[str]]:
    """For (code, stdin) pairs: the seconds that all took, and what each printed."""
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as threads:
        printed = list(threads.map(lambda run: output(bubblewrap(run[0]), run[1].encode()).decode(), runs))
    return time.perf_counter() - start, printed


def under_hutch(tasks: Sequence[dict[str, Any]]) -> float:
    time.sleep(1)  # the kernel is still clearing bubblewrap's namespaces away
    start = time.perf_counter()
    with hutch.Sandbox() as box:
        for result in box.map(tasks):
            if not result.ok or result.passed is False:
                raise RuntimeError(result)
        return time.perf_counter() - start


def humaneval(quick: bool) -> Iterator[Row]:
    programs = humaneval_programs(quick)
    theirs, _ = under_bubblewrap([(program, "") for program in programs])
    yield Row(f"HumanEval's {len(programs)} programs, bubblewrap", theirs, "s")
    yield Row("HumanEval, hutch", ours := under_hutch([{"code": program} for program in programs]), "s")
    yield Row("HumanEval, bubblewrap's rate", theirs / ours, "times")
    apart = under_hutch(humaneval_tasks(quick))
    yield Row(
        "HumanEval with its tests in a second sandbox", apart / len(programs) * 1000, "ms a task", at_most=8
    )
    yield Row("HumanEval with its tests in a second sandbox, against one", apart / ours, "times")


def round_trip(quick: bool) -> Iterator[Row]:
    calls = 10 if quick else 5000
    task = {"code": "def f(n): return n", "tests": f"assert all(f(n) == n for n in range({calls}))"}
    with hutch.Sandbox() as box:
        yield Row(
            "a call from the tests to the solution", median_ms(lambda: box.grade(task), 3) / calls, "ms"
        )


def contest(quick: bool) -> Iterator[Row]:
    chance, task_count = random.Random(1), 1 if quick else 25
    inputs = [" ".join(str(chance.randrange(100)) for _ in range(200)) for _ in range(4 if quick else 40)]
    runs = [(CONTEST_PROGRAM, text) for text in inputs] * max(1, task_count // 5)
    seconds, answers = under_bubblewrap(runs)
    cases = [
        {"stdin": text, "expected_stdout": answer} for text, answer in zip(inputs, answers, strict=False)
    ]
    rate = task_count * len(cases) / under_hutch([{"code": CONTEST_PROGRAM, "cases": cases}] * task_count)
    yield Row("graded cases, bubblewrap", their_rate := len(runs) / seconds, "a second")
    yield Row("graded cases, hutch", rate, "a second")
    yield Row("graded cases, bubblewrap's rate", rate / their_rate, "times", at_least=5)


def measure(quick: bool) -> Iterator[Row]:
    if HUMANEVAL.exists():
        yield from humaneval(quick)
    yield from round_trip(quick)
    yield from contest(quick)
