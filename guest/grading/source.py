"""Reads the tests' source, and finds the tests in it.

A top-level statement is a test if it holds a check, or uses a function that does. That is decided before any
of it runs, so that the solution cannot change how many tests there are. A check is an `assert`, a call such
as `assertEqual` or `raises`, or an `if` that raises or exits. Each is counted as it runs, so that a test in
which none ran is not taken for one that passed.
"""

import os

from .. import builtin_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _ast
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any
else:
    _ast = builtin_module("_ast")

COUNTER = "_hutch_count_check"  # the name of a function that is called before each check
_COUNT: "Any" = compile(f"{COUNTER}()", "", "exec", _ast.PyCF_ONLY_AST)
_DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_CHECKING_CALLS = ("assert", "raises", "fail")
_EXITS = ("exit", "quit", "_exit")


def _names_in(code: "CodeType") -> "set[str]":
    names = set(code.co_names)
    for constant in code.co_consts:
        if type(constant) is type(code):
            names |= _names_in(constant)
    return names


def _blocks(statement: "Any") -> "Iterator[list[Any]]":
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block
    for part in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield part.body


def _callee(expression: "Any") -> "list[str]":
    """The parts of the dotted name that the expression calls, last first."""
    names: list[str] = []
    node = expression.func if type(expression) is _ast.Call else None
    while type(node) is _ast.Attribute:
        names, node = [*names, node.attr], node.value
    return [*names, getattr(node, "id", "")]


def _always_stops(statement: "Any") -> bool:
    if type(statement) is _ast.Assert:
        return type(statement.test) is _ast.Constant
    return type(statement) is _ast.Raise or (
        type(statement) is _ast.Expr and _callee(statement.value)[0] in (*_EXITS, "fail")
    )


def _is_main_guard(statement: "Any") -> bool:
    test = getattr(statement, "test", None)
    if type(statement) is not _ast.If or type(test) is not _ast.Compare or type(test.ops[0]) is not _ast.Eq:
        return False
    return (
        getattr(test.left, "id", "") == "__name__" and getattr(test.comparators[0], "value", "") == "__main__"
    )


def _required_parameters(node: "Any") -> int:
    return 0 if type(node) is _ast.ClassDef else len(node.args.args) - len(node.args.defaults)


class Source:
    def __init__(self, source: bytes, path: str) -> None:
        tree: Any = compile(source, path, "exec", _ast.PyCF_ONLY_AST)
        self.path, self.text, self.lines = path, source.decode("utf-8-sig", "replace"), source.splitlines()
        self.imported: set[str] = set()  # the names that it binds by importing
        self._helpers: set[str] = set()  # those of them that come from the task's files, and may hold checks
        self.nodes = [each for node in tree.body for each in (node.body if _is_main_guard(node) else [node])]
        self.codes: list[CodeType] = []
        self._holds_check: list[bool] = []
        flags = 0
        for node in self.nodes:
            self._holds_check.append(self._instrument(block := [node]))
            self.codes.append(compile(_ast.Module(block, []), path, "exec", flags, optimize=0))
            if type(node) is _ast.ImportFrom and node.module == "__future__":
                flags |= self.codes[-1].co_flags & __import__("__future__").annotations.compiler_flag
        self.names = [*map(_names_in, self.codes)]

    def _instrument(self, block: "list[Any]") -> bool:
        """Puts the counter before each check. Returns whether there is any, or a statement that stops."""
        statements, found = block[:], False
        block.clear()
        for statement in statements:
            kind = type(statement)
            if kind is _ast.Import or kind is _ast.ImportFrom:
                self._note_import(statement)
            holds_check = kind is not _ast.Assert and any([*map(self._instrument, _blocks(statement))])
            if self._is_check(statement) or (holds_check and kind is _ast.Try):
                block.append(_COUNT.body[0])
                holds_check = True
            block.append(statement)
            found |= holds_check or _always_stops(statement)
        return found

    def _note_import(self, statement: "Any") -> None:
        for alias in statement.names:
            self.imported.add(name := alias.asname or alias.name.partition(".")[0])
            if os.path.exists(f"{getattr(statement, 'module', alias.name)}.py"):
                self._helpers.add(name)

    def _is_check(self, statement: "Any") -> bool:
        kind = type(statement)
        if kind is _ast.If:
            return any(map(_always_stops, statement.body + statement.orelse))
        if kind is _ast.With:
            return any(self._is_checking_call(item.context_expr) for item in statement.items)
        return kind is _ast.Assert or (kind is _ast.Expr and self._is_checking_call(statement.value))

    def _is_checking_call(self, expression: "Any") -> bool:
        callee = _callee(expression)
        if callee[0] in _EXITS and expression.args:  # as in `sys.exit(failures)`
            code = expression.args[0]
            return type(code) is not _ast.Constant and _callee(code)[1:] not in (["unittest"], ["pytest"])
        return callee[0].startswith(_CHECKING_CALLS) or callee[-1] in self._helpers

    def find_tests(self) -> "dict[int, str]":
        """The name of each top-level statement that is a test, by its index."""
        definitions = [
            (node.name, names, holds_check)
            for node, names, holds_check in zip(self.nodes, self.names, self._holds_check, strict=True)
            if isinstance(node, _DEFINITIONS)
        ]
        checkers: set[str] = set()
        while more := {name for name, names, holds in definitions if holds or names & checkers} - checkers:
            checkers |= more
        tests: dict[int, str] = {}
        for at, node in enumerate(self.nodes):
            if not isinstance(node, _DEFINITIONS) and (self._holds_check[at] or self.names[at] & checkers):
                shares_line = at > 0 and self.nodes[at - 1].end_lineno == node.lineno
                tests[at] = f"line {node.lineno}" + f", column {node.col_offset + 1}" * shares_line
        return tests

    def defined_tests(self) -> "list[Any]":
        """The functions and classes that pytest would collect, except those that the script uses itself."""
        return [
            node
            for node in self.nodes
            if isinstance(node, _DEFINITIONS)
            if node.name.startswith("Test" if type(node) is _ast.ClassDef else "test")
            if type(node) is _ast.ClassDef or not self._is_used(node)
        ]

    def _is_used(self, function: "Any") -> bool:
        return any(
            function.name in names and (_required_parameters(function) or not isinstance(node, _DEFINITIONS))
            for node, names in zip(self.nodes, self.names, strict=True)
            if getattr(node, "name", None) != function.name
        )

    def needs_pytest(self, defined: "list[Any]") -> bool:
        if any(
            word in self.text for word in ("import pytest", "from pytest", "setup_function", "setup_module")
        ):
            return True
        return "pytest" in self.imported or any(
            type(node) is _ast.AsyncFunctionDef
            or _required_parameters(node)
            or (type(node) is _ast.ClassDef and not (node.bases and "TestCase" in self.text))
            for node in defined
        )
