"""Checkers and interactors."""

import pytest

import hutch

DIVISOR = (
    "def check(stdin, expected, output): return output.strip().isdigit() and int(stdin) % int(output) == 0"
)
GUESSING = """
import sys
secret = int(open(sys.argv[1]).read())
for _ in range(7):
    guess = int(input())
    print("=" if guess == secret else "<" if secret < guess else ">", flush=True)
    if guess == secret:
        sys.exit(0)
sys.exit(1)
"""
SEARCH = """
import os, sys
{set_up}
low, high = 1, 100
while True:
    middle = (low + high) // 2
    {ask}
    if answer == "=": break
    low, high = (low, middle - 1) if answer == "<" else (middle + 1, high)
"""


def test_a_checker_accepts_any_right_answer(box):
    result = box.grade({"code": "print(2)", "checker": DIVISOR, "cases": [{"stdin": "6"}, {"stdin": "9"}]})
    assert ([case.passed for case in result.cases], result.passed, result.score) == (
        [True, False],
        False,
        0.5,
    )


def test_a_value_too_deep_for_the_checker_is_a_wrong_answer(box):
    task = {
        "code": "def nest(depth): return [nest(depth - 1)] if depth else 0",
        "function": "nest",
        "checker": "def check(args, expected, value): return True",
        "cases": [{"args": [58]}, {"args": [59]}],
    }
    assert [case.passed for case in box.grade(task).cases] == [True, False]


def test_a_checker_gives_partial_scores(box):
    checker = "def check(stdin, expected, output): return int(output) / int(expected)"
    cases = [{"expected_stdout": "4"}, {"expected_stdout": "2"}]
    result = box.grade({"code": "print(2)", "checker": checker, "cases": cases})
    assert ([case.score for case in result.cases], result.passed, result.score) == ([0.5, 1], False, 0.75)
    assert hutch.Result.from_dict(result.to_dict()) == result


def test_a_checker_of_a_function_gets_values(box):
    checker = "def check(args, expected, value): return sorted(value) == sorted(args[0]) == expected"
    case = {"args": [[2, 1]], "expected_value": [1, 2]}
    assert box.grade(
        {"code": "def f(x): return x", "function": "f", "checker": checker, "cases": [case]}
    ).passed


def test_a_program_that_fails_is_not_shown_to_the_checker(box):
    result = box.grade({"code": "print(2); 1 / 0", "checker": "1 / 0", "cases": [{}]})
    assert (result.passed, result.status) == (False, "error")


@pytest.mark.parametrize(
    ("judge", "source", "cause"),
    [
        ("checker", "def check(*_): 1 / 0", "ZeroDivisionError"),
        ("checker", "def check(*_): pass", "returned None"),
        ("checker", "def check(*_): return 2", "returned 2"),
        ("checker", "def check(*_): return float('nan')", "returned nan"),
        ("checker", "def check(*_): exit(0)", "SystemExit"),
        ("checker", "", "defines no 'check'"),
        ("interactor", "1 / 0", "ZeroDivisionError"),
        ("interactor", "def (", "SyntaxError"),
        ("interactor", "exit(3)", "exited with 3"),
    ],
)
def test_a_broken_judge_is_a_fault(box, judge, source, cause):
    with pytest.raises(hutch.SandboxError, match=f"the {judge} is broken.*{cause}"):
        box.grade({"code": "print(2)", judge: source, "cases": [{}]})


@pytest.mark.parametrize(
    ("set_up", "ask"),
    [
        ("", "print(middle); answer = input()"),
        ("", "print(middle, flush=True); answer = sys.stdin.readline().strip()"),
        ("", "os.write(1, b'%d\\n' % middle); answer = os.read(0, 100).decode().strip()"),
        (
            "file = open(0)",
            "sys.stdout.write(f'{middle}\\n'); sys.stdout.flush(); answer = next(file).strip()",
        ),
    ],
)
def test_an_interactor_talks_with_the_program(box, set_up, ask):
    cases = [{"stdin": "25"}, {"stdin": "100"}]
    result = box.grade(
        {"code": SEARCH.format(set_up=set_up, ask=ask), "interactor": GUESSING, "cases": cases}
    )
    assert (result.passed, result.stdout.split()[:2]) == (True, ["50", "75"]), result.stderr


@pytest.mark.parametrize(
    "code",
    [
        "for n in range(1, 101): print(n); input()",
        "",
        "1 / 0",
        "input()",
        "import sys; print(42); sys.stdin.readline(); sys.exit(1)",
        "print(open('input.txt').read())",
        "import os; os.write(1, os.pread(0, 9, 0))",
    ],
)
def test_a_wrong_program_fails_at_once_and_is_no_fault(box, code):
    result = box.grade({"code": code, "interactor": GUESSING, "cases": [{"stdin": "42"}], "timeout": 600})
    assert (result.passed, result.score) == (False, 0)


@pytest.mark.parametrize("code", ["print(42)", "import os; os.write(1, b'42'); os._exit(0)"])
def test_the_last_output_reaches_the_interactor(box, code):
    assert box.grade({"code": code, "interactor": GUESSING, "cases": [{"stdin": "42"}]}).passed


def test_an_interactor_speaks_first_and_gives_a_score(box):
    interactor = "print(open('answer.txt').read()); exit(int(input()) / 8)"
    result = box.grade(
        {"code": "print(int(input()) * 2)", "interactor": interactor, "cases": [{"expected_stdout": "3"}]}
    )
    assert (result.passed, result.score) == (False, 0.75)


def test_an_interactor_under_each_isolation(tier_box):
    code = SEARCH.format(set_up="", ask="print(middle); answer = input()")
    assert tier_box.grade({"code": code, "interactor": GUESSING, "cases": [{"stdin": "25"}]}).passed
