"""One use of a magic: its text, and the code that it was called from."""

import re
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..snippet_source import FUTURE_FLAGS

# As in IPython, `$x` is left alone inside single quotes, and `$$x` gives the shell `$x`.
_DOLLAR = re.compile(r"\$(\$?[A-Za-z_][\w.]*)(?=(?:[^']*'[^']*')*[^']*$)")

# What the cell magics of the running snippet do when it ends. One returns true to hide the snippet's value.
finishers: list[Callable[[], bool]] = []


class UsageError(Exception):
    """A magic is unknown, or was given the wrong arguments."""

    __module__ = "builtins"


class Call:
    def __init__(self, name: str, argument: str, body: str | None, frame: FrameType) -> None:
        self.name = f"%{name}" if body is None else f"%%{name}"
        self.argument = argument
        self.body = body or ""
        self.globals: dict[str, Any] = frame.f_globals
        self.locals = frame.f_locals
        self.path, self.line = frame.f_code.co_filename, frame.f_lineno
        self._future_flags = frame.f_code.co_flags & FUTURE_FLAGS

    def compile(self, source: Any, mode: str, flags: int = 0) -> Any:
        """As part of the calling code: with its file name and its `__future__` imports."""
        return compile(source, self.path, mode, flags | self._future_flags, dont_inherit=True)

    def variables(self) -> dict[str, Any]:
        return self.globals if self.locals is self.globals else {**self.globals, **self.locals}

    def expanded(self) -> str:
        """The argument with Python's values in it. If one cannot be had, the braces were the shell's."""
        if "{" not in self.argument and "$" not in self.argument and "}" not in self.argument:
            return self.argument
        import _string  # type: ignore[import-not-found]

        try:
            return "".join(self._expand(*part) for part in _string.formatter_parser(self.argument))
        except Exception:
            return self.argument

    def words(self) -> list[str]:
        return split(self.expanded(), self.name)

    def _expand(self, text: str, field: str | None, spec: str | None, conversion: str | None) -> str:
        text = _DOLLAR.sub(self._dollar, text)
        if field is None:
            return text
        if spec and field.count("[") > field.count("]"):  # the colon was a slice's
            field, spec = f"{field}:{spec}", ""
        value = eval(field, self.variables())
        return text + format(
            {"r": repr, "s": str, "a": ascii}[conversion](value) if conversion else value, spec or ""
        )

    def _dollar(self, found: re.Match[str]) -> str:
        if found[1].startswith("$"):
            return found[1]
        name, *attributes = found[1].split(".")
        if name not in self.variables():
            return found[0]
        value = self.variables()[name]
        while attributes and hasattr(value, attributes[0]):
            value = getattr(value, attributes.pop(0))
        return ".".join([str(value), *attributes])


def split(text: str, who: str) -> list[str]:
    import shlex

    try:
        return shlex.split(re.sub(r"""(^|\s)#[^'"]*$""", "", text))
    except ValueError as error:
        raise UsageError(f"{who}: {str(error).lower()}") from None
