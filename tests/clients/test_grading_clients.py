"""`grade` and `map` on all four clients."""

from pathlib import PurePosixPath

import pytest

import hutch

TESTED = {"code": "def f(): return open('data', 'rb').read()", "tests": "assert f() == b'\\xff'"}
TASKS = [
    {**TESTED, "files": {PurePosixPath("data"): b"\xff"}, "source": object},
    TESTED,
    {"code": "def f(p): return {p}", "function": "f", "cases": [{"args": [(1,)], "expected_value": {(1,)}}]},
    {"code": "print(1)", "checker": "def check(*_): return 0.5", "cases": [{}]},
    {"code": "print(input())", "interactor": "print(7); exit(input() != '7')", "cases": [{}]},
]


def test_map_grades_each_kind_of_task(client):
    results = list(client.map(TASKS))
    assert [result.score for result in results] == [1, 0, 1, 0.5, 1]
    assert results[0].extra == {"source": object}
    assert "FileNotFoundError" in results[1].tests[0].message


def test_grade_raises_what_stops_it(client):
    with pytest.raises(hutch.OptionError, match="timeout"):
        client.grade({**TESTED, "timeout": 0})
    with pytest.raises(hutch.SandboxError, match="interactor is broken"):
        client.grade({"code": "", "interactor": "1 / 0", "cases": [{}]})
    assert client.grade(TASKS[0]).passed
