"""The comparison itself, and a sample of the suite. `make conformance` runs all of it."""

import pytest

from . import compare, regrtest
from .regrtest import Outcome

PASSED = Outcome("passed", {"a": "passed", "b": "passed", "c": "skipped"}, "")
FAILED = Outcome("failed", {"a": "failed"}, "")
SKIPPED = Outcome("skipped", {}, "")
HUNDRED = {f"test_{number}": PASSED for number in range(100)}


@pytest.mark.parametrize(
    ("exit_code", "log", "verdict"),
    [
        (0, "== Tests result: SUCCESS ==\n\n1 test OK.\n", "passed"),
        (0, "== Tests result: SUCCESS ==\n\n1 test skipped:\n", "skipped"),
        (2, "1 test OK.\n1 test failed:\n", "failed"),
        (None, "1 test OK.\n", "failed"),
    ],
)
def test_only_a_module_that_ran_and_succeeded_passes(exit_code, log, verdict):
    assert regrtest.judge(exit_code, log, b"").verdict == verdict


def test_cases_that_fail_or_vanish_inside_are_lost():
    assert compare.lost_cases(PASSED, FAILED) == {"a": "failed", "b": "not run"}
    assert compare.lost_cases(PASSED, PASSED) == {}


@pytest.mark.parametrize(
    ("changed", "documented", "accepted"),
    [
        ({}, set(), True),
        ({"test_0": FAILED}, set(), False),
        ({"test_0": SKIPPED}, set(), False),
        ({"test_0": FAILED, "test_1": SKIPPED}, set(HUNDRED), True),
        ({"test_0": FAILED, "test_1": FAILED, "test_2": FAILED}, set(HUNDRED), False),
    ],
)
def test_the_comparison_needs_the_share_and_a_reason_for_the_rest(changed, documented, accepted):
    assert compare.report(HUNDRED, HUNDRED | changed, documented) is accepted


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", ["test___all__", "test_mmap", "test_openpty", "test_pathlib", "test_runpy", "test_tempfile"]
)
def test_a_module_passes_inside_as_it_does_outside(module):
    outside = regrtest.run_outside(module)
    assert outside.verdict == "passed", outside.log
    inside = regrtest.run_inside(module)
    assert inside.verdict == "passed", inside.log
    assert len(compare.lost_cases(outside, inside)) < len(outside.cases) / 10
