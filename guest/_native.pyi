"""The agent's native helper, built from native/."""

from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

def mock_fork() -> None:
    """Have the loader bind the functions that a fork needs, as each cell otherwise would."""

def serve(*files: tuple[int, bool]) -> int | str:
    """Be the template. Returns only in a child, which keeps `files`: (descriptor, reopen it?).

    A confined cell is told whether a job is waiting already. A new template is given the modules to warm.
    """

def hook_imports(
    importlib: dict[str, Any], loaded: dict[str, Any], providers: dict[str, Any], adjusters: dict[str, Any]
) -> int:
    """Install the hook that imports.py describes. Returns 0 where there is none."""

def count_real_imports() -> int:
    """How many imports the hook has passed on to importlib."""

def changed_names(lists: list[list[list[Any]]]) -> list[tuple[list[Any], Any]]:
    """For the [owner, dictionary, copy] in the lists: each with a key where it and its copy differ."""

def forget_module(native: object) -> None:
    """Have a native module that looks for an earlier instance of itself find none."""

def forget_pybind11() -> None:
    """Let a pybind11 module that is loaded again register its classes again."""

def fill_holes() -> None:
    """Use up the free blocks that are scattered over the heap."""

def make_private(start: int, size: int) -> int:
    """Replace a shared mapping with a private copy. Returns 0 if that failed."""

def drive(send: Callable[[Any], Any], *ignored: object) -> NoReturn:
    """Call each (function, arguments) that a generator yields, and send it (result, exception)."""

def compile(source: bytes, filename: str) -> CodeType:
    """As the built-in, which would first spend a millisecond making the `ast` types."""

def say_ready(version: bytes) -> None: ...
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
