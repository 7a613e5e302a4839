"""Runs the TestCase classes that the tests define, with unittest's own loader and suite."""

import sys
import unittest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .report import Report


class _Main:
    """Stands for `unittest.main()`. The tests run once the whole script has."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.result = unittest.TestResult()


def replace_main() -> None:
    vars(unittest)["main"] = _Main


def _name(test: "Any") -> str:
    return str(test.id()).replace("__main__.", "")


def _cases(suite: "Any") -> "Iterator[unittest.TestCase]":
    for test in suite:
        yield from _cases(test) if isinstance(test, unittest.BaseTestSuite) else [test]


class _Result(unittest.TestResult):
    def __init__(self, report: "Report", names: "list[str]") -> None:
        super().__init__()
        self._report, self._names = report, names
        self._current: object = None
        self._problem: str | None = None
        self._is_skipped = False

    def startTest(self, test: unittest.TestCase) -> None:
        self._current, self._problem, self._is_skipped = test, None, False

    def stopTest(self, test: unittest.TestCase) -> None:
        if (error := sys.exc_info()[1]) is not None:  # unittest let it through, and has reported no outcome
            self._problem = self._problem or type(error).__name__
        if self._is_skipped and self._problem is None:
            self._report.skip(_name(test))
        else:
            self._report.add(_name(test), self._problem)
        self._current = None

    def addError(self, test: unittest.TestCase, err: "Any") -> None:
        if self._current is None:  # in setUpClass or the like
            self._report.add(_name(test), self._report.explain(err[1]))
        else:
            self._problem = self._problem or self._report.explain(err[1])

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: "Any") -> None:
        if err is not None and self._problem is None:
            self._problem = (
                f"{_name(subtest).removeprefix(_name(test)).strip()} {self._report.explain(err[1])}"
            )

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if test is self._current:
            self._is_skipped = True
        elif self._current is None:  # a whole class or module, or in Python 3.12.1 a test that never started
            what = _name(test).rpartition("(")[2].rstrip(")").removeprefix("__main__")
            for name in self._names:
                if not what or name == what or name.startswith(f"{what}."):
                    self._report.skip(name)

    def addExpectedFailure(self, test: unittest.TestCase, err: "Any") -> None:
        pass

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._problem = "it passed, but is marked as an expected failure"


def run(module: "Any", report: "Report") -> None:
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    report.expect(names := [*map(_name, _cases(suite))])
    suite.run(_Result(report, names))
