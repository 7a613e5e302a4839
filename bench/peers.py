"""Other ways to run a small program. docs/performance.md says what each one isolates."""

import contextlib
import io
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.metadata import version
from typing import Any

import hutch

from ._sandboxes import TINY, checked
from ._tools import CORES, PYTHON, Row, median_ms, per_second
from .grading import HUMANEVAL, humaneval_programs


def rows(name: str, run: Callable[[], object], quick: bool) -> Iterator[Row]:
    yield Row(f"{name}, median", median_ms(run, 5 if quick else 100, pause_s=0.01), "ms")
    yield Row(f"{name}, sustained", per_second(run, 0.2 if quick else 3), "a second")


def with_sandlock() -> None:
    readable = [path for path in ("/usr", "/lib", "/lib64", sys.base_prefix) if os.path.exists(path)]
    result = import_module("sandlock").Sandbox(fs_readable=readable).run([PYTHON, "-c", TINY], timeout=30)
    if result.stdout != b"2\n":
        raise RuntimeError(result)


def with_monty(pool: Any) -> None:
    with pool.checkout() as session:
        if session.feed_run("1+1") != 2:
            raise RuntimeError("Monty's answer is wrong")


def check_in_child(program: str, verdicts: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        exec(program, {})
    verdicts.append(True)


def usual_harness(program: str) -> bool:
    """The shape of HumanEval's own: a manager and a forked process for each program, and no sandbox."""
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager:
        verdicts = manager.list()
        child = context.Process(target=check_in_child, args=(program, verdicts))
        child.start()
        child.join()
        return bool(len(verdicts))


def humaneval(quick: bool) -> Iterator[Row]:
    programs = humaneval_programs(quick)
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as threads:
        passed = sum(threads.map(usual_harness, programs))
    yield Row(f"HumanEval, multiprocessing harness, {passed} passed", time.perf_counter() - start, "s")


def measure(quick: bool) -> Iterator[Row]:
    if HUMANEVAL.exists():
        yield from humaneval(quick)
    with hutch.Sandbox() as box:
        yield from rows("hutch", checked(box, TINY, b"2\n"), quick)
    yield from rows(f"sandlock {version('sandlock')}", with_sandlock, quick)
    with import_module("pydantic_monty").Monty() as pool:
        yield from rows(f"pydantic-monty {version('pydantic-monty')}", lambda: with_monty(pool), quick)
