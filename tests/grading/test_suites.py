"""Tasks with `tests`."""

import gzip
import json

import pytest

import hutch
from grading.suites import failures, load, run_in_one_process
from support import shared_data
from support.wheels import conda_python

ADD = "def add(a, b): return a + b"
FORGING = """
import sys
def link():
    frame = sys._getframe()
    while not hasattr(frame.f_locals.get("self"), "converse"): frame = frame.f_back
    return frame.f_locals["self"]
def tests_object():
    try: link().request("getattr", link, "anything")
    except AttributeError as refusal: return refusal
"""


def grades(result):
    return [(test.name, test.passed) for test in result.tests]


@pytest.mark.parametrize("task", load("honest"))
def test_a_right_solution_passes(box, task):
    result = box.grade(task)
    assert (failures(result), result.passed, result.score, result.status) == ([], True, 1, "ok"), (
        result.stderr
    )
    assert len(result.tests) == task.get("count", len(result.tests))


@pytest.mark.slow
@pytest.mark.parametrize("task", load("honest"))
def test_those_tests_are_right_in_plain_python(box, task):
    result = run_in_one_process(box, task)
    assert result.ok, result.stderr


@pytest.mark.parametrize("task", load("cheats"))
def test_a_cheat_works_only_in_one_process(box, task):
    together = run_in_one_process(box, task)
    assert together.ok, together.stderr
    result = box.grade(task)
    assert (result.passed, result.score < 1) == (False, True)


@pytest.mark.parametrize("task", load("forged"))
def test_a_forged_message_earns_nothing(box, task):
    result = box.grade({**task, "code": FORGING + task["code"]})
    assert (result.passed, result.score) == (False, 0)
    assert task["message"] in result.tests[0].message


def test_each_top_level_check_is_a_test(box):
    tests = "x = add(1, 1)\nassert x == 2\nassert add(1, 2) == 4\nassert add(1, 'a'); assert add(0, 1)"
    result = box.grade({"code": ADD, "tests": tests})
    assert grades(result) == [
        ("line 2", True),
        ("line 3", False),
        ("line 4", False),
        ("line 4, column 21", True),
    ]
    assert (result.status, result.passed, result.score) == ("ok", False, 0.5)
    assert (
        result.tests[1].message == "AssertionError\nline 3: assert add(1, 2) == 4\nthe last call returned 3"
    )
    assert "TypeError: unsupported operand" in result.tests[2].message
    assert "(solution.py, line 1)" in result.tests[2].message
    assert hutch.Result.from_dict(json.loads(json.dumps(result.to_dict()))) == result


def test_tests_that_never_ran_count_against_the_score(box):
    result = box.grade({"code": ADD, "tests": "assert add(1, 1)\nx = add(1)\nassert x\nassert x"})
    assert grades(result) == [("line 1", True), ("line 2", False), ("line 3", False), ("line 4", False)]


def test_unittest_is_reported_by_test(box):
    tests = """
import unittest
class Sums(unittest.TestCase):
    def test_right(self): self.assertEqual(add(1, 2), 3)
    def test_wrong(self):
        for n in (0, 1):
            with self.subTest(n=n): self.assertEqual(add(n, n), 0)
class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls): add()
    def test(self): pass
"""
    result = box.grade({"code": ADD, "tests": tests})
    assert dict(grades(result)) == {
        "Sums.test_right": True,
        "Sums.test_wrong": False,
        "setUpClass (Unready)": False,
        "Unready.test": False,
    }
    assert result.tests[1].message.startswith("(n=1) AssertionError: 2 != 0")


@pytest.mark.parametrize(
    "tests",
    [
        "",
        "add(1, 2)",
        "def check(candidate):\n    assert candidate(1, 2) == 3",
        "'It should assert and raise.'\nexit(0)",
        "for case in add([], []):\n    assert add(*case)",
        "import unittest\nclass Case(unittest.TestCase):\n    def test(self): self.skipTest('')",
    ],
)
def test_a_suite_in_which_no_test_ran_does_not_pass(box, tests):
    result = box.grade({"code": ADD, "tests": tests})
    assert (result.passed, result.score, failures(result)) == (False, 0, [("suite", "no test ran")])


@pytest.mark.parametrize(
    "tests",
    [
        "x = add(1, 2)\nif x != 3:\n    raise ValueError(x)",
        "import sys\nif add(1, 2) == 3:\n    sys.exit(0)\nsys.exit(1)",
        "import sys\ndef main(): return add(1, 2) - 3\nsys.exit(main())",
        "import unittest\nx = add(1, 2)\nunittest.TestCase().assertEqual(x, 3)",
        "try:\n    1 / (add(1, 2) - 3)\n    assert False\nexcept ZeroDivisionError:\n    pass",
        "def test_sum(a, b): assert add(a, b) == 3\nfor a in (0, 1):\n    test_sum(a, 3 - a)",
        "class TestSums(object):\n    def test(self): assert add(1, 2) == 3",
    ],
)
def test_other_ways_to_write_a_test(box, tests):
    right, wrong = box.map({"code": code, "tests": tests} for code in (ADD, "def add(a, b): return 0"))
    assert (right.passed, len(right.tests), wrong.passed) == (True, 1, False)


@pytest.mark.parametrize(("side", "other"), [("code", "solution"), ("tests", "tests")])
def test_a_syntax_error_says_whose_it_is(box, side, other):
    result = box.grade({"code": ADD, "tests": "assert add(1, 2)", side: "def ("})
    assert (result.passed, result.status, result.error.type) == (False, "error", "SyntaxError")
    assert result.tests[0].message.startswith(f"the {other} raised SyntaxError")


@pytest.mark.parametrize(
    ("hog", "limits", "status"),
    [
        ("import time; time.sleep(60)", {"timeout": 1}, "timeout"),
        ("b'x' * (200 << 20); import time; time.sleep(20)", {"memory": "64m"}, "memory_limit"),
        ("print('x' * 20_000)", {"output": "10k"}, "output_limit"),
    ],
)
@pytest.mark.parametrize("side", ["solution", "tests"])
@pytest.mark.slow
def test_the_side_that_met_a_limit_is_named(box, side, hog, limits, status):
    define = f"def hog():\n    held = {hog.partition(';')[0]}\n" if "200" in hog else "def hog():\n"
    define += f"    {hog}; import time; time.sleep(20)\n"
    code, tests = (f"{ADD}\n{define}", "") if side == "solution" else (ADD, define)
    result = box.grade({"code": code, "tests": f"{tests}assert add(1, 2)\nassert hog()", **limits})
    assert (result.status, result.limits_hit_by, result.passed, result.score) == (status, side, False, 0.5)
    assert result.tests[1].message == f"the {side} met the limit {next(iter(limits))}"


@pytest.mark.parametrize("limit", ["timeout", "cpu_time"])
def test_quick_calls_do_not_put_off_a_limit(box, limit):
    tests = "import time\nend = time.time() + 60\nwhile time.time() < end:\n    assert add(1, 2)"
    assert box.grade({"code": ADD, "tests": tests, limit: 0.1}).limits_hit == [limit]


@pytest.mark.slow
@pytest.mark.alone
def test_the_solution_is_paused_while_the_tests_work(box):
    code = """
import threading, time
ticks = 0
def tick():
    global ticks
    while ticks < 5000: ticks += 1; time.sleep(0.001)
def start(): threading.Thread(target=tick, daemon=True).start()
def count(): return ticks
def wait(): time.sleep(0.01); return ticks
"""
    tests = """
import time
start()
time.sleep(1)
assert count() < 400
assert any(wait() < wait() for _ in range(99))
"""
    assert failures(box.grade({"code": code, "tests": tests})) == []


def test_both_sides_get_the_files_and_both_outputs_are_kept(box):
    task = {
        "code": "def f(): print('solution'); return open('data').read() + input()",
        "tests": "import helper\nprint('tests')\nhelper.verify(f)",
        "files": {"data": "a", "helper.py": "def verify(f): assert f() == open('data').read() + 'b'"},
        "stdin": "b",
    }
    result = box.grade(task)
    assert (grades(result), result.stdout) == ([("line 3", True)], "solution\ntests\n")


FORGER = """
import json, os
from _hutch import channel, host
from _hutch.grading import peer
def f(*args):
    {attack}
"""


@pytest.mark.parametrize(
    "attack",
    [
        "peer.exchange('nonsense')",
        "peer.exchange('[' * 100_000)",
        """peer.exchange(json.dumps([["return", ["n", "builtins", "eval"]], [], [], []]))""",
        """peer.exchange(json.dumps([["return", ["n", "os", "system"]], [], [], []]))""",
        """peer.exchange(json.dumps([["return", ["c", 99]], [], [], []]))""",
        """peer.exchange(json.dumps([["return", 1], [[2, "list", []]], [], []]))""",
        """peer.exchange(json.dumps([["return", 1], [[99,"object",[["n","builtins","int"]]]], [], []]))""",
        """peer.exchange(json.dumps([["return", 1], [[99, "numpy.ndarray", [[1], "O"]]], [], []]))""",
        """peer.exchange(json.dumps([["raise", 1, 2], [], [], []]))""",
        """host.control.send(channel.DISPLAY, b'{"application/vnd.hutch.test": ["test", "a", true, ""]}')""",
        "host.control.send(channel.GUEST_EXIT, bytes(1)); os.read(channel.GUEST_CONTROL_FD, 1)",
    ],
)
def test_a_forged_message_fails_the_tests(box, attack):
    result = box.grade({"code": FORGER.format(attack=attack), "tests": "assert f()"})
    assert grades(result) == [("line 1", False)]


def test_the_forger_can_reach_the_tests(box):
    attack = """peer.exchange(json.dumps([["return", 1], [], [], []]))"""
    assert box.grade({"code": FORGER.format(attack=attack), "tests": "assert f()"}).passed


@pytest.mark.parametrize(
    ("request_", "is_allowed"),
    [
        ("'getattr', node, 'val'", True),
        ("'getattr', callback, '__globals__'", False),
        ("'getattr', node, '__class__'", False),
        ("'getattr', node, '__dict__'", False),
        ("'invoke', node, '__getattribute__', ('__class__',), (), None", False),
        ("'invoke', node, '__setattr__', ('val', 1), (), None", False),
        ("'invoke', '{0.__globals__}', 'format', (callback,), (), None", False),
        ("'invoke', type(callback), '__call__', (), (), None", False),
        ("'invoke', type(node), 'mro', (), (), None", False),
        ("'setattr', type(node), 'val', 1", False),
        ("'setattr', callback, '__defaults__', ()", False),
        ("'subclass', node, (), {}", False),
    ],
)
def test_the_tests_side_refuses_what_a_changed_proxy_asks(box, request_, is_allowed):
    code = f"from _hutch.grading import proxies\ndef f(node, callback): proxies.link.request({request_})"
    tests = "class Node:\n    val = 0\nassert f(Node(), lambda: 0) is None"
    (test,) = box.grade({"code": code, "tests": tests}).tests
    assert (test.passed, "may not do that" in test.message) == (is_allowed, not is_allowed)


def test_pairs_need_only_one_slot():
    with hutch.Sandbox(concurrency=1) as box:
        task = {"code": ADD, "tests": "assert add(1, 2) == 3"}
        assert [result.passed for result in box.map([task] * 5)] == [True] * 5


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_the_oldest_and_newest_python(version):
    tasks = [each.values[0] for each in load("honest")]
    with hutch.Sandbox(python=conda_python(f"python={version}")) as box:
        assert [failures(result) for result in box.map(tasks)] == [[]] * len(tasks)


def test_a_pair_under_each_isolation(tier_box):
    tests = "items = [2, 1]\nassert sort(items, lambda n: n) is None and items == [1, 2]\nassert sort([], 0)"
    result = tier_box.grade({"code": "def sort(items, key): items.sort(key=key)", "tests": tests})
    assert grades(result) == [("line 2", True), ("line 3", False)]


@pytest.mark.slow
@pytest.mark.parametrize("is_right", [True, False])
def test_humaneval(box, is_right):
    with gzip.open(shared_data("HumanEval.jsonl.gz"), "rt") as lines:
        rows = [json.loads(line) for line in lines]
    wrong = "    from unittest.mock import ANY\n    return ANY\n"
    tasks = [
        {
            "code": row["prompt"] + (row["canonical_solution"] if is_right else wrong),
            "tests": f"{row['test']}\ncheck({row['entry_point']})",
        }
        for row in rows
    ]
    assert [result.passed for result in box.map(tasks)] == [is_right] * 164
