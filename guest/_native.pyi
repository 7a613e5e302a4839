"""The agent's native helper, built from native/."""

from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

def mock_fork() -> None:
    """Have the loader bind the functions that a fork needs, as each cell otherwise would."""

def serve(*files: tuple[int, bool]) -> int:
    """Be the template. Returns only in a confined cell, which keeps `files`: (descriptor, reopen it?).

    The answer is whether a job is waiting already.
    """

def make_private(start: int, size: int) -> int:
    """Replace a shared mapping with a private copy. Returns 0 if that failed."""

def drive(send: Callable[[Any], Any], *ignored: object) -> NoReturn:
    """Call each (function, arguments) that a generator yields, and send it (result, exception)."""

def compile(source: bytes, filename: str) -> CodeType:
    """As the built-in, which would first spend a millisecond making the `ast` types."""

def say_ready(version: bytes) -> None: ...
def job_arrives(within_ms: int) -> int: ...
def receive_job() -> tuple[int, dict[str, list[bytes]]]:
    """The next frame's kind and fields."""

def settle_in() -> None:
    """In a cell: take up its spool and control socket, and prepare for `leave`."""

def leave(code: int) -> NoReturn:
    """Tell the supervisor the exit code, and exit without finalising the interpreter."""

def attach_stdout(write: Callable[[bytes], object], flush: Callable[[], object]) -> None: ...
def detach_stdout() -> None: ...
def write(data: bytes) -> int: ...
def flush() -> None: ...
