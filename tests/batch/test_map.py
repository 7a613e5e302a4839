import asyncio
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hutch
from hutch._batch.compare import Comparison

ADD = "print(sum(map(int, input().split())))"


def test_results_come_in_order_though_tasks_finish_out_of_it(box):
    tasks = [{"code": f"import time; time.sleep({0.2 if n == 0 else 0}); print({n})"} for n in range(40)]
    assert [result.stdout for result in box.map(tasks)] == [f"{n}\n" for n in range(40)]


def test_endless_input_is_read_lazily(box):
    results = box.map({"code": f"print({n})"} for n in itertools.count())
    assert [result.stdout for result in itertools.islice(results, 3)] == ["0\n", "1\n", "2\n"]
    results.close()


def test_an_error_is_raised_or_yielded_in_place(box):
    tasks = [{"code": "1/0"}, {"code": "", "timeout": 0}, {"code": ""}]
    first, second, third = box.map(tasks, return_exceptions=True)
    assert (first.status, type(second), third.status) == ("error", hutch.OptionError, "ok")
    with pytest.raises(hutch.OptionError, match="timeout"):
        list(box.map(tasks))


def test_async_map():
    async def main():
        async with hutch.AsyncSandbox() as box:
            tasks = [
                {"code": "print(1)"},
                {},
                {"code": ADD, "cases": [{"stdin": "1 2", "expected_stdout": "3\n"}]},
            ]
            return [result async for result in box.map(tasks, return_exceptions=True)]

    first, second, third = asyncio.run(main())
    assert (first.stdout, type(second), third.passed) == ("1\n", hutch.OptionError, True)


@pytest.mark.parametrize(("stop", "grades"), [(False, [True, False, True]), (True, [True, False])])
def test_cases_are_graded_and_the_first_failure_is_shown(box, stop, grades):
    cases = [{"stdin": f"{n} 1", "expected_stdout": f"{want}\n"} for n, want in [(1, 2), (2, 9), (3, 4)]]
    (result,) = box.map([{"code": ADD, "cases": cases, "stop_on_failure": stop}])
    assert ([case.passed for case in result.cases], result.passed, result.stdout) == (grades, False, "3\n")
    assert hutch.Result.from_dict(result.to_dict()) == result


def test_each_case_has_its_own_cell(box):
    code = """
import os, tempfile
def f():
    seen = os.path.exists(path := tempfile.gettempdir() + "/x"); open(path, "w"); return seen
"""
    (result,) = box.map([{"code": code, "function": "f", "cases": [{"expected_value": False}] * 2}])
    assert result.passed


def test_expected_answers_never_enter_the_sandbox(box):
    search = """
import ctypes, re
pattern, found = re.compile(rb"decoy-[a-z]+-7"), set()
maps = [line.split() for line in open("/proc/self/maps")]
for span in [m[0] for m in maps if m[1].startswith("rw")]:
    start, end = (int(n, 16) for n in span.split("-"))
    found.update(pattern.findall((ctypes.c_char * (end - start)).from_address(start)))
print(sorted(found))
"""
    case = {"args": ["decoy-input-7"], "expected_stdout": "decoy-answer-7"}
    (result,) = box.map([{"code": search, "cases": [case]}])
    assert result.stdout == "[b'decoy-input-7']\n"


def test_exiting_early_does_not_pass_for_returning_none(box):
    (result,) = box.map([{"code": "def f(): exit(0)", "function": "f", "cases": [{"expected_value": None}]}])
    assert (result.passed, result.status) == (False, "error")


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"code": "", "expected_stdout": ""}, "no field 'expected_stdout'"),
        ({"code": "", "cases": []}, "at least one"),
        ({"code": "", "cases": [{"stdin": ""}]}, "case 1 needs"),
        ({"code": "", "cases": [{"expected_value": 1}]}, "name a function"),
        ({"code": "", "cases": [{"expected_stdout": ""}], "compare": "fuzzy"}, "compare"),
        ({"code": "", "files_base64": {"a": "!"}}, "base64"),
    ],
)
def test_a_wrong_task_names_the_cause(box, task, cause):
    with pytest.raises(hutch.OptionError, match=cause):
        list(box.map([task]))


@pytest.mark.parametrize(
    ("comparison", "got", "expected", "same"),
    [
        (Comparison(), b"1 2\n", b"1 2", False),
        (Comparison(by_tokens=True), b"1  2\r\n", b"1 2", True),
        (Comparison(by_tokens=True), b"1 2 3", b"1 2", False),
        (Comparison(by_tokens=True), b"1.0", b"1", False),
        (Comparison(tolerance=1e-6), b"x 0.3333333", b"x 0.33333333", True),
        (Comparison(tolerance=1e-6), b"0.334", b"0.333", False),
        (Comparison(tolerance=1e-6), b"nan", b"1", False),
        (Comparison(tolerance=1e-6), b"1e999", b"2e999", False),
    ],
)
def test_stdout_comparisons(comparison, got, expected, same):
    assert comparison.stdout_matches(got, expected) is same


def test_value_comparisons():
    assert not Comparison().value_matches(True, 1)
    assert not Comparison().value_matches(0.1 + 0.2, 0.3)
    assert Comparison(tolerance=1e-9).value_matches({"a": [0.1 + 0.2]}, {"a": (0.3,)})
    assert not Comparison(tolerance=1e-9).value_matches(10**400, 1.0)


@given(st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=8))
def test_every_value_matches_itself(value):
    assert Comparison().value_matches(value, value)
