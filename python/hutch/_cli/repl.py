"""`hutch repl`: an interactive session."""

import argparse
import ast
import codeop
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._blocking import finish
from .._carry import carry_files
from .._errors import SessionEndedError
from .._home import home
from .._result import Result
from .._sandbox import Sandbox
from .._session import Session
from .._text import flag, output_text, without_controls

_HISTORY_LINES = 1000
_MAGIC = re.compile(r"^([ \t]*)(?:[\w., ]+= *)?(?:!(?!=)|%[a-z]).*", re.MULTILINE)
# Print the repr inside the guest, because `value` would turn a tuple into a list.
_SET_UP = "__import__('sys').displayhook = display"


def main(argv: list[str], options: dict[str, Any]) -> int:
    argparse.ArgumentParser(
        prog="hutch repl",
        description="An interactive Python session in a sandbox. Ctrl-C interrupts, Ctrl-D leaves.",
        epilog="The sandbox's options are those of `hutch run --help`, with larger default limits: "
        "up to 4g of memory and 4 CPUs, and 10m for each statement. For example: hutch repl --memory 8g",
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
                session = _replace(box, session, options, f"{error}. That was not run")
                continue
            _show(result)
            if result.rolled_back:
                _say(f"that would have ended the session ({result.status}), so it was undone")
            elif result.error and result.error.type == "SystemExit" and not result.session_ended:
                return _exit_code(result.error.message)
            if result.session_ended:
                session = _replace(box, session, options, f"the session has ended ({result.status})")
    return 0


def _start(box: Sandbox) -> Session:
    session = box.session()
    session.run(_SET_UP, timeout="1m")
    return session


def _replace(box: Sandbox, ended: Session, options: dict[str, Any], why: str) -> Session:
    session = _start(box)
    _say(f"{why}; this is a new session, {finish(carry_files(ended._core, session._core, options))}")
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
    """A syntax error counts as complete: the guest reports it. A cell magic ends at an empty line."""
    if code.startswith("%%"):
        return code.endswith("\n")
    complete = _python_is_complete(code)
    if complete is None:
        complete = _python_is_complete(_MAGIC.sub(r"\1pass", code))
    return complete is not False


def _python_is_complete(code: str) -> bool | None:
    """It compiles the text, but never runs it. None if it is not Python."""
    parser = codeop.CommandCompiler()
    parser.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return parser(code) is not None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return None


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
    """Another thread waits for the answer, so that Ctrl-C cannot leave it half read."""
    running = worker.submit(session.run, code, on_output=_write, recover=True)
    while True:
        try:
            return running.result()
        except KeyboardInterrupt:
            session.interrupt()


def _write(stream: str, text: str) -> None:
    """Removes escape sequences, which would let the guest control the terminal."""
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
    for limit, value in result.limit_values.items():
        _say(f"met the {limit} limit of {value}; raise it with {flag(limit)}")


def _exit_code(message: str) -> int:
    if message in ("", "None"):
        return 0
    with contextlib.suppress(ValueError):
        return int(message) & 0xFF
    _write("stderr", message + "\n")
    return 1
