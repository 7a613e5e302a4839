"""What a notebook accepts and Python does not: an indented snippet, and late `__future__` imports."""

from . import builtin_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _ast
    from types import CodeType
    from typing import Any
else:
    _ast = builtin_module("_ast")

# The flags of a code object that `__future__` imports set: PyCF_MASK in CPython.
FUTURE_FLAGS = 0x1FE0000


def dedent(source: bytes) -> bytes:
    """As in IPython, the indent of the first statement is taken from every line that has it."""
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    first = next((line for line in lines if line.strip()[:1] not in (b"", b"#")), b"")
    indent = first[: len(first) - len(first.lstrip(b" \t"))]
    return b"".join([line.removeprefix(indent) for line in lines]) if indent else source


class Compiler:
    """A `__future__` import may follow other statements, and lasts for the rest of the session."""

    def __init__(self) -> None:
        self._flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

    def parse(self, source: bytes, path: str) -> "Any":
        return compile(source, path, "exec", _ast.PyCF_ONLY_AST | self._flags, dont_inherit=True)

    def compile(self, statements: "list[Any]", last: "Any", path: str) -> "list[CodeType]":
        """Code for the statements, and then for the expression `last` unless that is None."""
        groups: list[list[Any]] = []
        for statement in statements:
            if not groups or (isinstance(statement, _ast.ImportFrom) and statement.module == "__future__"):
                groups.append([])
            groups[-1].append(statement)
        parts, flags = [], self._flags
        for group in groups:
            parts.append(compile(_ast.Module(group, []), path, "exec", flags, dont_inherit=True))
            flags |= parts[-1].co_flags & FUTURE_FLAGS
        if last is not None:
            parts.append(compile(_ast.Expression(last), path, "eval", flags, dont_inherit=True))
        self._flags = flags
        return parts
