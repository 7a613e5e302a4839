"""`hutch repl`: a session for a person."""

import argparse
import ast
import codeop
import contextlib
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._errors import SessionEndedError
from .._home import home
from .._result import Result
from .._sandbox import Sandbox
from .._session import Session
from .._text import output_text, without_controls

_HISTORY_LINES = 1000
# A person wants the repr, where `value` would make a list of a tuple.
_SET_UP = "__import__('sys').displayhook = display"


def main(argv: list[str], options: dict[str, Any]) -> int:
    argparse.ArgumentParser(
        prog="hutch repl",
        description="An interactive Python session in a sandbox. Ctrl-C interrupts, Ctrl-D leaves.",
        epilog="The sandbox's options are those of `hutch run --help`. For example: hutch repl --timeout 5m",
    ).parse_args(argv)
    interactive = sys.stdin.isatty()
    # The Sandbox closes first, which frees a worker that is still waiting on a snippet.
    with ThreadPoolExecutor(1) as worker, Sandbox(**options) as box, _history(interactive):
        if interactive:
            print(f"Python {box.info.python} in hutch ({box.info.isolation}). Ctrl-D leaves.")
        session = _start(box)
        for code in _snippets(interactive):
            try:
                result = _run(worker, session, code)
            except SessionEndedError as error:
                _say(f"{error}. That was not run; this is a new session")
                session = _start(box)
                continue
            _show(result)
            if result.error and result.error.type == "SystemExit" and not result.session_ended:
                return _exit_code(result.error.message)
            if result.session_ended:
                _say(f"the session has ended ({result.status}); this is a new one")
                session = _start(box)
    return 0


def _start(box: Sandbox) -> Session:
    session = box.session()
    session.run(_SET_UP, timeout="1m")
    return session


@contextlib.contextmanager
def _history(wanted: bool) -> Iterator[None]:
    try:
        import readline
    except ImportError:
        wanted = False
    if not wanted:
        yield
        return
    path = home() / "repl_history"
    readline.set_history_length(_HISTORY_LINES)
    readline.parse_and_bind("tab: tab-insert")  # completion would offer the host's files
    with contextlib.suppress(OSError):
        readline.read_history_file(path)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            readline.write_history_file(path)


def _is_complete(code: str) -> bool:
    """The text is compiled here, never run. One that is wrong counts as complete, and the guest says why."""
    parser = codeop.CommandCompiler()
    parser.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return parser(code) is not None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return True


def _snippets(interactive: bool) -> Iterator[str]:
    lines: list[str] = []
    while True:
        try:
            lines.append(input(("... " if lines else ">>> ") if interactive else ""))
        except KeyboardInterrupt:
            if not interactive:
                raise
            print("\nKeyboardInterrupt")
            lines = []
            continue
        except EOFError:
            break
        if _is_complete(code := "\n".join(lines)):
            lines = []
            yield code
    if interactive:
        print()
    if lines:
        yield "\n".join(lines)


def _run(worker: ThreadPoolExecutor, session: Session, code: str) -> Result:
    """Another thread waits for the answer, so that Ctrl-C cannot break off the conversation."""
    running = worker.submit(session.run, code, on_output=_write)
    while True:
        try:
            return running.result()
        except KeyboardInterrupt:
            session.interrupt()


def _write(stream: str, text: str) -> None:
    """Escape sequences would let the guest drive the terminal."""
    file = sys.stdout if stream == "stdout" else sys.stderr
    print(without_controls(text).encode(file.encoding, "replace").decode(file.encoding), end="", file=file)
    file.flush()


def _say(text: str) -> None:
    _write("stderr", f"hutch: {text}\n")


def _show(result: Result) -> None:
    for bundle in result.outputs:
        _write("stdout", output_text(bundle) + "\n")
    for denial in result.denied:
        _say(f"refused the {denial.kind} {denial.target}")
    for limit in result.limits_hit:
        _say(f"met the {limit} limit; raise it with --{limit.replace('_', '-')}")


def _exit_code(message: str) -> int:
    if message in ("", "None"):
        return 0
    with contextlib.suppress(ValueError):
        return int(message) & 0xFF
    _write("stderr", message + "\n")
    return 1
