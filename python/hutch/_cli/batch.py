"""`hutch batch`: one task a line in, one result a line out."""

import argparse
import contextlib
import sys
from functools import partial
from typing import Any

from hutch._batch.lines import Line, TaskFile
from hutch._batch.ordered import in_order
from hutch._batch.progress import Progress
from hutch._batch.results import ResultFile, record
from hutch._errors import OptionError, SandboxError
from hutch._sandbox import Sandbox

_ATTEMPTS = 3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Run a file of tasks in parallel. It exits 0 if every task ran, whatever its result, "
        "1 if a line was invalid or met a fault, and 125 if it could not go on.",
        epilog="It also takes the limits and Sandbox flags of `hutch run --help`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "tasks",
        metavar="TASKS.jsonl",
        help='tasks such as {"id": 1, "code": "..."}, one a line or in an array',
    )
    parser.add_argument(
        "-o", "--out", metavar="RESULTS.jsonl", help="where the results go; by default, stdout"
    )
    parser.add_argument("-j", "--jobs", metavar="N", help="tasks at once; the same as --concurrency")
    parser.add_argument("--resume", action="store_true", help="go on from the results that are in the file")
    return parser


def _work(box: Sandbox, line: Line) -> dict[str, Any]:
    """Retry a task after a SandboxError, but never after a result, whatever its status."""
    task: Any = None
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            task = line.parse()
            if isinstance(task, dict) and task.keys() & {"tools", "on_output"}:
                raise OptionError("tools and on_output are functions, which a file cannot hold")
            return record(line, task, box.grade(task))
        except (ValueError, TypeError) as error:
            return record(line, task if _has_plain_id(task) else None, OptionError(error))
        except SandboxError as error:
            if not attempts_left:
                return record(line, task, error)
    raise AssertionError


def _has_plain_id(task: object) -> bool:
    return isinstance(task, dict) and isinstance(task.get("id"), str | int | float | None)


def main(argv: list[str], options: dict[str, Any]) -> int:
    flags = _parser().parse_args(argv)
    if flags.resume and not flags.out:
        raise OptionError("--resume needs the file of results: -o RESULTS.jsonl")
    if flags.jobs is not None:
        options["concurrency"] = flags.jobs
    progress = Progress(sys.stderr.isatty() and bool(flags.out or not sys.stdout.isatty()))
    with contextlib.ExitStack() as stack:
        tasks = stack.enter_context(contextlib.closing(TaskFile(flags.tasks)))
        results = stack.enter_context(contextlib.closing(ResultFile(flags.out, tasks, flags.resume)))
        lines = iter(tasks)
        for earlier in results.replay(lines) if flags.resume else ():
            progress.count(earlier, resumed=True)
        box = stack.enter_context(Sandbox(**options))
        stack.callback(progress.summarise)
        for result in in_order(partial(_work, box), lines, box._concurrency):
            results.write(result)
            progress.count(result)
            if "problem" in result:
                progress.say(result["problem"])
            progress.draw(tasks.fraction_read())
    if tasks.damage:
        raise tasks.damage
    return 1 if progress.statuses["invalid"] or progress.statuses["fault"] else 0
