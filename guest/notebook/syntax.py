"""Rewrites a snippet's magics as calls of one function. Every line keeps its number.

A magic can only start a statement, so Python's own tokenizer says where to look. It is given one line at a
time, and each magic is replaced before the tokenizer reads it.
"""

import _ast
import re
import tokenize
from collections.abc import Iterator
from typing import Any

from ..snippet_source import dedent

FUNCTION = "__hutch_magic__"
# The body of these is Python, which runs as any snippet does.
_WRAPPERS = ("time", "capture")
_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<target>[^=!%#\s][^=!%#]*=)[ \t]*)?"
    r"(?:(?P<bang>!!|!(?!=))|%(?P<name>%?[A-Za-z_]\w*)|(?=pip3? +install ))(?P<argument>.*)"
)
_CELL_MAGIC = re.compile(r"%%([A-Za-z_]\w*)(.*)")
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def translate(text: str) -> tuple[str, set[int]]:
    """Returns the Python, and the numbers of the lines that were rewritten."""
    rewriter = _Rewriter(_dedent(re.split(r"\r\n|\r|\n", text)))
    rewriter.rewrite_cell_magics()
    rewriter.rewrite_line_magics()
    return "\n".join(rewriter.lines), rewriter.changed


def _dedent(lines: list[str]) -> list[str]:
    return (
        dedent("\n".join(lines).encode("utf-8", "surrogateescape"))
        .decode("utf-8", "surrogateescape")
        .split("\n")
    )


def _is_assignment(target: str) -> bool:
    """False for the start of `print("a = %d" % a)`."""
    try:
        compile(f"{target} 0", "", "exec", _ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError):
        return False
    return True


class _Rewriter:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.changed: set[int] = set()
        self._starts_statement = True

    def rewrite_cell_magics(self) -> None:
        """Only blank lines, comments and other cell magics may come before one."""
        for index, line in enumerate(self.lines):
            if found := _CELL_MAGIC.match(line):
                end = index + 1 if found[1] in _WRAPPERS else len(self.lines)
                body = "\n".join(self.lines[index + 1 : end])
                self._replace(index, end, f"{FUNCTION}({found[1]!a}, {found[2].strip()!a}, {body!a})")
                self.lines[end:] = _dedent(self.lines[end:])[: len(self.lines) - end]
            elif line.strip()[:1] not in ("", "#"):
                return

    def rewrite_line_magics(self) -> None:
        depth = 0
        try:
            for token in tokenize.generate_tokens(self._read().__next__):
                depth += _DEPTHS.get(token.string, 0) if token.type == tokenize.OP else 0
                self._starts_statement = depth == 0 and token.type in (tokenize.NEWLINE, tokenize.NL)
        except (tokenize.TokenError, SyntaxError, ValueError):
            pass  # the compiler reports it better

    def _read(self) -> Iterator[str]:
        for index in range(len(self.lines)):
            if self._starts_statement:
                self._rewrite(index)
            self._starts_statement = False
            yield self.lines[index] + "\n"

    def _rewrite(self, index: int) -> None:
        found = _MAGIC.match(self.lines[index])
        if not found or (found["target"] and not _is_assignment(found["target"])):
            return
        argument, end = found["argument"], index + 1
        while argument.endswith("\\") and end < len(self.lines):
            argument, end = f"{argument[:-1]} {self.lines[end]}", end + 1
        name = found["name"] or ("sx" if found["target"] or found["bang"] == "!!" else "!")
        call = f"{FUNCTION}({name!a}, {argument.strip()!a})"
        self._replace(index, end, f"{found['indent']}{found['target'] or ''}{call}")

    def _replace(self, start: int, end: int, line: str) -> None:
        self.lines[start:end] = [line, *[""] * (end - start - 1)]
        self.changed.add(start + 1)


def walk(tree: Any) -> Iterator[Any]:
    """Every node that has a position."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, _ast.AST):
            pending += vars(node).values()
            if hasattr(node, "col_offset"):
                yield node


def forget_columns(tree: Any, lines: set[int]) -> None:
    """A traceback shows the line as it was typed, so it must not underline parts of the rewritten one."""
    for node in walk(tree):
        if node.lineno in lines:
            node.col_offset = node.end_col_offset = -1
