"""Runs the tests' file with pytest. This module is also the plug-in that reports each test."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .report import Report

_pytest: "Any" = sys.modules["pytest"]
_main = _pytest.main
_ARGUMENTS = ["--capture=no", "--tb=line", "-p", "no:cacheprovider", "-p", "no:faulthandler", "-qq"]


def replace_main() -> None:
    _pytest.main = lambda *args, **kwargs: 0


def _name(node_id: str) -> str:
    return node_id.partition("::")[2] or node_id


class _Plugin:
    def __init__(self, report: "Report") -> None:
        self._report = report
        self._problem: str | None = None
        self._is_skipped = False

    @_pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
    def pytest_configure(self, config: "Any") -> None:
        config.pluginmanager.get_plugin("terminalreporter")._tw._file = open(os.devnull, "w")  # noqa: SIM115

    def pytest_collection_finish(self, session: "Any") -> None:
        self._report.expect([_name(item.nodeid) for item in session.items])

    def pytest_exception_interact(self, call: "Any", report: "Any") -> None:
        error = call.excinfo.value
        if report.when == "collect":
            self._report.add("collection", self._report.describe(error.__cause__ or error))
        elif not isinstance(error, AssertionError):
            self._problem = self._report.describe(error)

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.failed and self._problem is None:
            self._problem = getattr(
                getattr(report.longrepr, "reprcrash", None), "message", str(report.longrepr)
            )
        is_subtest = hasattr(report, "context")
        self._is_skipped |= report.skipped and not hasattr(report, "wasxfail") and not is_subtest

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._is_skipped and self._problem is None:
            self._report.skip(_name(nodeid))
        else:
            self._report.add(_name(nodeid), self._problem)
        self._problem, self._is_skipped = None, False


def run(path: str, report: "Report") -> None:
    code = _main([path, *_ARGUMENTS], plugins=[_Plugin(report)])
    if code in (_pytest.ExitCode.INTERNAL_ERROR, _pytest.ExitCode.USAGE_ERROR):
        report.add("pytest", f"pytest ended with {code!r}")
