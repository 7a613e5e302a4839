"""Runs the tests' source: its top-level statements first, and then any tests that it defines."""

import builtins
import sys

from .names import connect
from .report import Report
from .source import COUNTER, Source
from .tests import TestsLink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Script:
    def __init__(self, namespace: "dict[str, Any]", source: Source) -> None:
        self._namespace, self._source = namespace, source
        self._link = TestsLink()
        self._report = Report(self._link, source.path, source.lines)
        self._checks = 0

    def run(self, module_name: str) -> None:
        try:
            mentioned = set().union(*self._source.names) - self._source.imported
            self._run_tests(connect(self._link, module_name, mentioned, self._source.text))
        except BaseException as error:
            self._report.add("suite", self._report.explain(error))
        self._report.finish()

    def _run_tests(self, visible: "dict[str, object]") -> None:
        defined = self._source.defined_tests()
        names, module = [node.name for node in defined], sys.modules["__main__"]
        stand_in = None
        if "unittest" in self._source.text:
            from . import with_unittest

            with_unittest.replace_main()
        if self._source.needs_pytest(defined) and not (stand_in := _pytest_stand_in()):
            from . import with_pytest

            with_pytest.replace_main()
            if defined:
                vars(builtins).update(visible)  # where pytest collects nothing
                with_pytest.run(self._source.path, self._report)
                return
        self._namespace.update(visible)
        if not self._run_statements():
            return
        if "unittest" in sys.modules:
            from . import with_unittest

            with_unittest.run(module, self._report)
        if stand_in:
            stand_in.collect_and_run(module, names, self._report)
        else:
            self._run_functions([name for name in dict.fromkeys(names) if name.startswith("test")])

    def _count_check(self) -> None:
        self._checks += 1

    def _run_statements(self) -> bool:
        """Returns false if a statement that the rest depends on has failed."""
        tests = self._source.find_tests()
        self._report.expect([*tests.values()])
        self._namespace[COUNTER] = self._count_check
        has_exited = False
        for at, (node, code) in enumerate(zip(self._source.nodes, self._source.codes, strict=True)):
            before, problem = self._checks, None
            try:
                if not has_exited:
                    exec(code, self._namespace)
            except BaseException as error:
                has_exited = isinstance(error, SystemExit) and id(error) not in self._link.places
                if not has_exited or getattr(error, "code", None):
                    problem = self._report.explain(error)
            if problem or (at in tests and self._checks > before):
                self._report.add(tests.get(at, f"line {node.lineno}"), problem)
            elif at in tests:
                self._report.skip(tests[at])
            if problem and (has_exited or at not in tests):
                return False
        return True

    def _run_functions(self, names: "list[str]") -> None:
        self._report.expect(names)
        for name in names:
            try:
                self._namespace[name]()
            except BaseException as error:
                self._report.add(name, self._report.explain(error))
            else:
                self._report.add(name, None)


def _pytest_stand_in() -> "Any":
    """None if pytest itself can be imported."""
    try:
        __import__("pytest")
    except ImportError:
        from . import pytest_stand_in

        sys.modules["pytest"] = pytest_stand_in
        return pytest_stand_in
    return None


def run(namespace: "dict[str, Any]", source: bytes, module_name: str) -> None:
    """Raises only if the source cannot be compiled."""
    _Script(namespace, Source(source, namespace["__file__"])).run(module_name)
