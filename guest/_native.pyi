"""The agent's native helper, built from native/."""

from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

def mock_fork() -> None:
    """Run Python's fork handlers without forking, so that the dynamic loader binds their symbols once."""

def refuse(why: bytes) -> None:
    """In a template: tell the supervisor that the Sandbox's options cannot be used."""

def serve(*files: tuple[int, bool]) -> int | str:
    """Run the template's loop, which forks when the supervisor asks. It returns only in a child.

    Each of `files` is (descriptor, may it be reopened?); the child gets its own copy, or else /dev/null.
    In a cell, already confined, it returns whether a job is waiting. In a new template, it returns the
    names of the modules to load, separated by spaces.
    """

def hook_imports(
    importlib: dict[str, Any], loaded: dict[str, Any], providers: dict[str, Any], adjusters: dict[str, Any]
) -> int:
    """Install the hook that imports.py describes. Returns 0 under wasm, which has no hook."""

def count_real_imports() -> int:
    """How many imports the hook has passed on to importlib."""

def changed_names(lists: list[list[list[Any]]]) -> list[tuple[list[Any], Any]]:
    """Each entry is [owner, dictionary, copy]. Returns (entry, key) wherever the two dictionaries differ."""

def forget_module(native: object) -> None:
    """Remove a native module from CPython's registry, so that importing it again makes a new instance."""

def forget_pybind11() -> None:
    """Let a pybind11 module that is loaded again register its classes again."""

def fill_holes() -> None:
    """Allocate the heap's scattered free blocks, so that cells allocate from a few new pages."""

def make_private(start: int, size: int) -> int:
    """Replace a shared mapping with a private copy. Returns 0 if that failed."""

def drive(send: Callable[[Any], Any], *ignored: object) -> NoReturn:
    """Call each (function, arguments) that a generator yields, and send it (result, exception)."""

def compile(source: bytes, filename: str) -> CodeType:
    """Like the built-in `compile`, but without the millisecond that it spends making the `ast` types."""

def overwrite_variable(name: bytes, value: bytes) -> None:
    """If the new value is as long as the old, write it in place, where C libraries may still look."""

def send_ready(version: bytes) -> None: ...
def receive_job() -> tuple[int, dict[str, list[bytes]]]:
    """The next frame's kind and fields. If that is GUEST_RESTORE, the process goes on in `save` instead."""

def receive_parts() -> None:
    """Take the descriptors that follow GUEST_SAVE."""

def save(refusal: bytes, overlay_paths: bytes, dropped: list[int], is_lenient: bool, has_others: bool) -> int:
    """Save the session, unless `refusal` names what cannot be kept, and answer the supervisor.

    Returns 1 in a process that has been restored from it. Each path ends with a NUL. The descriptors in
    `dropped` are restored as closed connections. `has_others` says that there are other processes.
    """

def name_service() -> None:
    """Name this process hutch-service, which `ps` shows and `pkill python` does not match."""

def become_subreaper() -> int:
    """Returns 0 if the kernel has no PR_SET_CHILD_SUBREAPER."""

def receive_socket(fd: int) -> int:
    """Read one byte, and return the descriptor that came with it, or -1."""

def spawn(
    program: bytes, folder: bytes, arguments: bytes, variables: bytes, streams: tuple[int, int, int]
) -> int:
    """Start a command in a new process group. Each listed item ends with a NUL. Returns a pid, or -errno."""

def init_cell() -> None:
    """In a new cell: map the shared stdout buffer, set up the control socket, and prepare for `exit_fast`."""

def exit_fast(code: int) -> NoReturn:
    """Tell the supervisor the exit code, and exit without finalising the interpreter."""

def attach_stdout(write: Callable[[bytes], object], flush: Callable[[], object]) -> None: ...
def detach_stdout() -> None: ...
def write(data: bytes) -> int: ...
def flush() -> None: ...
