"""The file of results: one line for each task, in order, so that a killed batch can resume."""

import fcntl
import json
import os
import stat
import sys
from collections.abc import Iterator
from typing import IO, Any

from hutch import _values
from hutch._errors import HutchError, OptionError, SandboxError
from hutch._result import Result

from .lines import Line, TaskFile

FORMAT = 1
_START = b'{"format":'


def record(line: Line, task: object, outcome: Result | HutchError) -> dict[str, Any]:
    task_id = json.loads(_values.encode(task.get("id"), _values.RICH)) if isinstance(task, dict) else None
    head = {"format": FORMAT, "line": line.number, "id": task_id, "task_digest": line.digest}
    if isinstance(outcome, Result):
        return head | outcome.to_dict()
    status = "invalid" if isinstance(outcome, OptionError) else "fault"
    head |= {"status": status, "problem": f"line {line.number}: {outcome}"}
    if isinstance(task, dict) and isinstance(task.get("task_id"), str | int):
        head["extra"] = {"task_id": task["task_id"]}  # for pass@k
    return head


class ResultFile:
    def __init__(self, path: str | None, tasks: TaskFile, resume: bool) -> None:
        self._path = path
        self._file: IO[bytes] = sys.stdout.buffer
        if path is None:
            return
        try:
            is_plain = not os.path.exists(path) or os.path.isfile(path)
            self._file = open(path, "a+b" if is_plain else "ab")  # noqa: SIM115
            if is_plain:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OptionError(f"another batch is writing {path}") from None
        except OSError as error:
            raise OptionError(f"cannot write {path}: {error.strerror}") from None
        status = os.fstat(self._file.fileno())
        if os.path.samestat(status, tasks.status):
            raise OptionError(f"{path} is the file of tasks; name another for the results")
        if resume and not stat.S_ISREG(status.st_mode):
            raise OptionError(f"--resume needs a regular file, and {path} is not one")
        if status.st_size and not resume:
            raise OptionError(f"{path} is not empty; add --resume to go on with it, or name another file")

    def replay(self, lines: Iterator[Line]) -> Iterator[dict[str, Any]]:
        """Yield the saved results, consuming a task for each. An incomplete last line is dropped."""
        self._file.seek(0)
        whole_bytes = 0
        for number, text in enumerate(self._file, 1):
            if not text.endswith(b"\n") and _START.startswith(text[: len(_START)]):
                break
            if text.strip():
                yield self._check(number, text, next(lines, None))
            whole_bytes += len(text)
        self._file.truncate(whole_bytes)

    def _check(self, number: int, text: bytes, task: Line | None) -> dict[str, Any]:
        try:
            earlier: dict[str, Any] = json.loads(text)
            is_newer, digest = earlier["format"] > FORMAT, earlier.get("task_digest")
        except (ValueError, TypeError, KeyError):
            raise OptionError(f"{self._path}, line {number}, is not a result of hutch batch") from None
        if is_newer:
            raise OptionError(f"{self._path} has format {earlier['format']}, which is newer; upgrade hutch")
        if task is None or task.digest != digest:
            raise OptionError(
                f"{self._path}, line {number}, is the result of another task; the tasks have changed, "
                "so name a new file for the results"
            )
        return earlier

    def write(self, result: dict[str, Any]) -> None:
        try:
            self._file.write(json.dumps(result, separators=(",", ":")).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise SandboxError(f"cannot write the results: {error.strerror}") from None

    def close(self) -> None:
        if self._path is not None:
            self._file.close()
