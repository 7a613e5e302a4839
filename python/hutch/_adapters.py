"""What the adapters for agent frameworks share. Each gives a model a shell, and expects its answers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._errors import OptionError
from ._text import limit_words

if TYPE_CHECKING:
    from ._result import Result

_SIGKILL = 9
_TIMED_OUT = 124  # as timeout(1) exits


def exit_code(result: Result) -> int:
    """As a shell gives it: 128 plus the number of a signal."""
    if result.status == "timeout":
        return _TIMED_OUT
    if result.exit_code is None or (result.exit_code == 0 and not result.ok):
        return 128 + (result.signal or _SIGKILL)
    return result.exit_code


def limits_met(result: Result) -> str:
    """Why a command failed, if a limit may be the cause. Otherwise it is empty."""
    if result.ok or not (result.limits_hit or result.session_ended):
        return ""
    return "hutch: " + "; ".join(limit_words(result) + ["the session has ended"] * result.session_ended)


def with_limits_met(output: str, result: Result) -> str:
    """Without this line, a model would see only that its command was killed."""
    if not (note := limits_met(result)):
        return output
    return f"{output}\n{note}\n" if output and not output.endswith("\n") else f"{output}{note}\n"


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """A session's file errors are also ValueErrors, which the frameworks take for a programming mistake."""
    try:
        yield
    except OptionError as error:
        builtin = next((base for base in type(error).__bases__ if issubclass(base, OSError)), OSError)
        raise builtin(str(error)) from error
