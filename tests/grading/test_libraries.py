"""pytest files, with pytest and without, and NumPy's and pandas' values."""

import pytest

import hutch
from grading.suites import failures

CODE = """
import unittest
class Refused(ValueError): pass
def half(n):
    if n < 0: raise Refused("below zero")
    return n / 2
def say(): print("hi")
def helper(): return 1
def uses_helper(): return helper()
def skip(): raise unittest.SkipTest
"""
TESTS = """
import pytest
import solution
from solution import *

@pytest.fixture(params=[2, 4])
def even(request):
    yield request.param

@pytest.fixture(scope="module")
def calls(): return []

@pytest.mark.parametrize("n, expected", [(1, 0.5), (2, 9), pytest.param(3, 0, marks=pytest.mark.xfail)])
def test_half(n, expected): assert half(n) == pytest.approx(expected)

def test_even(even, calls):
    calls.append(even)
    assert [half(n) for n in calls] == pytest.approx([1, 2][: even // 2])

def test_raises():
    with pytest.raises(Refused, match="below") as caught:
        half(-1)
    assert caught.type is Refused

def test_does_not_raise():
    with pytest.raises(ValueError):
        half(1)

def test_output(capsys):
    say()
    assert capsys.readouterr().out == "hi\\n"

def test_patch(monkeypatch):
    monkeypatch.setattr(solution, "helper", lambda: 2)
    assert uses_helper() == 2

@pytest.mark.skipif(True, reason="later")
def test_skipped(): assert False

def test_solution_cannot_skip(): skip()

class TestGroup:
    def setup_method(self): self.n = 8
    def test_method(self): assert half(self.n) == 4 and uses_helper() == 1

if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__]))
"""


@pytest.fixture(scope="module")
def packages():
    with hutch.Sandbox(site_packages=True, timeout=120) as box:
        yield box


@pytest.mark.parametrize("has_pytest", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_pytest_file(request, has_pytest):
    box = request.getfixturevalue("packages" if has_pytest else "box")
    assert box.run("import pytest").ok is has_pytest
    result = box.grade({"code": CODE, "tests": TESTS})
    assert {test.name: test.passed for test in result.tests} == {
        "test_half[1-0.5]": True,
        "test_half[2-9]": False,
        "test_half[3-0]": True,
        "test_even[2]": True,
        "test_even[4]": True,
        "test_raises": True,
        "test_does_not_raise": False,
        "test_output": True,
        "test_patch": True,
        "test_solution_cannot_skip": False,
        "TestGroup::test_method": True,
    }, (failures(result), result.stderr)
    assert "DID NOT RAISE" in dict(failures(result))["test_does_not_raise"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["pytest.skip()", "pytest.xfail()", "pytest.exit('', 0)", "exit(0)"])
def test_the_solution_cannot_end_a_test_under_pytest(packages, ending):
    tests = "import pytest\ndef test_easy(): pass\ndef test_f(): assert f() == 1"
    result = packages.grade({"code": f"import pytest\ndef f(): {ending}", "tests": tests})
    assert [test.passed for test in result.tests] == [True, False]


def test_what_the_stand_in_lacks_is_named(box):
    result = box.grade({"code": "", "tests": "import pytest\ndef test(): pytest.warns()"})
    assert "pytest.warns needs the real pytest" in result.tests[0].message


@pytest.mark.slow
def test_arrays_and_tables_cross_as_copies(packages):
    code = """
import numpy as np
def scale(a): a *= 2; return a.T, a.sum(), np.array(["a", "bc"]), np.array([None, (1,)], object)
def totals(table): return table.groupby(["kind", "day"], observed=True).sum()
def same(x): return x.copy()
"""
    tests = """
import pandas as pd
a = np.arange(4, dtype="f4").reshape(2, 2)
turned, total, words, objects = scale(a)
np.testing.assert_array_equal(turned, [[0, 4], [2, 6]])
assert a.tolist() == [[0, 2], [4, 6]] and type(total) is np.float32 and total == 12
assert words.tolist() == ["a", "bc"] and objects.tolist() == [None, (1,)]
table = pd.DataFrame({
    "kind": pd.Categorical(["a", "b"]), "day": pd.date_range("2024-01-01", periods=2),
    "n": pd.array([1, None]), "text": ["x", None], "x": [0.5, np.nan],
})
pd.testing.assert_frame_equal(same(table), table)
pd.testing.assert_frame_equal(totals(table), table.groupby(["kind", "day"], observed=True).sum())
pd.testing.assert_series_equal(same(table["x"]), table["x"])
"""
    result = packages.grade({"code": code, "tests": tests})
    assert (failures(result), len(result.tests)) == ([], 6), result.stderr


@pytest.mark.slow
def test_a_solution_cannot_turn_off_the_checks_of_an_index(packages):
    """pandas reads through an index's codes without checking them again."""
    code = """
import sys
def index(code):
    link, marker = sys._getframe(1).f_locals["self"], object()
    encode, rest = link._encode, [None, False, None, False] if code else []
    parts = link._encode_all([(("a",),), ((code,),), None, *rest])
    link._encode = lambda value: ["i", "pandas.MultiIndex", *parts] if value is marker else encode(value)
    return marker
"""
    result = packages.grade({"code": code, "tests": "assert len(index(0)) == 1\nassert len(index(7)) == 1"})
    assert [test.passed for test in result.tests] == [True, False]


@pytest.mark.slow
def test_an_array_is_an_argument_and_an_answer(packages):
    numpy = pytest.importorskip("numpy")
    given = numpy.arange(4, dtype="int32").reshape(2, 2)
    cases = [{"args": [given], "expected_value": expected} for expected in ([[0, 2], [1, 3]], given.T, given)]
    result = packages.grade({"code": "def f(a): return a.T", "function": "f", "cases": cases})
    assert [case.passed for case in result.cases] == [True, True, False]
    assert (result.value.dtype, result.to_dict()["value"]["$array"]["data"]) == ("int32", [0, 2, 1, 3])
