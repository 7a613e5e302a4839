"""A task's fields, its values, and how its cases are compared."""

import datetime
import json
import sys
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hutch
from hutch import _values
from hutch._batch.compare import Comparison

SWAP = "assert swap((1, 2)) == (2, 1)"
VALUES = [
    (1, (2, [3])),
    {1, (2, 3), frozenset("a")},
    {(1, 2): "a"},
    1 - 2j,
    Decimal("1.50"),
    Fraction(1, 3),
    datetime.date(2024, 2, 29),
    datetime.time(1, 2, 3),
    datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.timezone.utc),
    datetime.timedelta(1, 2, 3),
    {"$set": [1]},
]


@pytest.mark.parametrize(
    ("task", "passed"),
    [
        (
            {
                "code": "class Solution:\n    def add(self, a, b): return a + b",
                "function": "Solution.add",
                "cases": [{"args": [1, 2], "expected_value": 3}],
            },
            True,
        ),
        (
            {
                "code": "import array\ndef f(): return array.array('i', [1, 2])",
                "function": "f",
                "cases": [{"expected_value": [1, 2]}],
            },
            True,
        ),
        (
            {
                "code": "print(len(input()))",
                "compare": "lines",
                "cases": [{"stdin": "abc\n", "expected_stdout": "3 \r\n\r\n"}],
            },
            True,
        ),
        (
            {
                "task_id": "sums/1",
                "difficulty": "easy",
                "code": "print(2)",
                "cases": [{"expected_stdout": "2\n"}],
            },
            True,
        ),
        ({"code": "def swap(p): return p[1], p[0]", "tests": SWAP}, True),
        (
            {
                "code": "class Any:\n    def __eq__(self, other): return True\ndef swap(p): return Any()",
                "tests": SWAP,
            },
            False,
        ),
        ({"code": "raise SystemExit(0)", "tests": SWAP}, False),
    ],
)
def test_tasks_that_users_reported(box, task, passed):
    assert box.grade(task).passed is passed


@pytest.mark.parametrize(
    "member",
    [
        "def f(self, n): return n",
        "def f(this, n): return n",
        "def f(n): return n",
        "@staticmethod\n    def f(n): return n",
        "@classmethod\n    def f(cls, n): return n",
        "@__import__('functools').cache\n    def f(self, n=0): return n",
    ],
)
def test_each_kind_of_method_can_be_called(box, member):
    assert box.call(f"class Base:\n    {member}\nclass A(Base): pass", "A.f", [7]).value == 7


def test_values_are_arguments_and_answers(box):
    code = "def f(*values): return [[type(value).__name__, value] for value in values]"
    case = {"args": VALUES, "expected_value": [[type(value).__name__, value] for value in VALUES]}
    result = box.grade({"code": code, "function": "f", "cases": [case]})
    assert result.passed
    assert [value for _, value in result.value[1:]] == VALUES[1:]
    assert hutch.Result.from_dict(json.loads(json.dumps(result.to_dict()))) == result


def test_call_still_treats_a_tuple_as_a_list(box):
    assert box.call("def f(p): return (p + [3], {(1, 2)})", "f", [(1, 2)]).value == [[1, 2, 3], {(1, 2)}]


@given(
    st.recursive(
        st.sampled_from(VALUES) | st.integers() | st.text() | st.frozensets(st.tuples(st.integers())),
        lambda inner: (
            st.lists(inner) | st.tuples(inner) | st.dictionaries(st.sampled_from(["$tuple", (1,)]), inner)
        ),
        max_leaves=6,
    )
)
def test_a_value_survives_json(value):
    assert _values.decode(_values.encode(value, _values.EXACT)) == value
    assert Comparison().value_matches(_values.decode(_values.encode(value, _values.RICH)), value)


@pytest.mark.parametrize(
    "forged",
    [
        {"$set": [[1]]},
        {"$set": [n * (2**61 - 1) for n in range(200)]},
        {"$fraction": [1, 0]},
        {"$fraction": ["1e999999999", 1]},
        {"$decimal": "one"},
        {"$timedelta": [10**30, 0, 0]},
        {"$date": "yesterday"},
        {"$array": {"dtype": "V9999999999", "shape": [0], "data": []}},
        {"$array": {"dtype": "int8", "shape": [10**12, 0], "data": []}},
        {"$array": {"dtype": "int8", "shape": [2], "data": [1]}},
        {"$array": {}},
    ],
)
def test_a_malformed_tag_stays_a_plain_object(forged):
    assert _values.decode(json.dumps(forged).encode()) == forged


def test_an_array_of_strings_takes_about_the_room_of_its_text():
    def decode(strings):
        content = {"dtype": "str", "shape": [len(strings)], "data": strings}
        return _values.decode(json.dumps({"$array": content}).encode())

    uneven = ["a" * 1000] + [""] * 999
    assert (decode(uneven).tolist(), decode(uneven).nbytes < 100_000) == (uneven, True)
    assert decode(["a" * 1000, ""]).dtype.kind == "U"


@pytest.mark.parametrize(("shape", "size"), [([65536, 0], 0), ([100] + [1] * 31, 100)])
def test_without_numpy_a_shape_cannot_multiply_the_data(monkeypatch, shape, size):
    monkeypatch.setitem(sys.modules, "numpy", None)
    forged = {"$array": {"dtype": "int8", "shape": shape, "data": [0] * size}}
    assert _values.decode(json.dumps(forged).encode()) == forged


def test_without_numpy_an_array_is_nested_lists_and_stays_an_array(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    text = b'{"$array":{"dtype":"int64","shape":[2,1],"data":[1,2]}}'
    assert _values.decode(text) == [[1], [2]]
    assert _values.encode(_values.decode(text), _values.EXACT) == text


@pytest.mark.parametrize(
    ("comparison", "got", "expected", "same"),
    [
        (Comparison(by_lines=True), b"a \r\n\nb\n\n", b"\xef\xbb\xbfa\n\nb", True),
        (Comparison(by_lines=True), b"a b", b"a\nb", False),
        (Comparison(by_lines=True), b" a", b"a", False),
        (Comparison(by_lines=True), b"\na", b"a", False),
        (Comparison(by_lines=True), b"YES", b"yes", False),
        (Comparison(by_lines=True, ignores_case=True), "SÍ\n".encode(), "sí".encode(), True),
        (Comparison(by_tokens=True, ignores_case=True), b"Yes \xff", b"YES\n\xff", True),
        (Comparison(by_lines=True, tolerance=0.1), b"1.01\n2", b"1\n2\n", True),
        (Comparison(by_lines=True, tolerance=0.1), b"1.01 2", b"1\n2\n", False),
    ],
)
def test_lines_and_case(comparison, got, expected, same):
    assert comparison.stdout_matches(got, expected) is same


def test_other_fields_come_back_as_extra(box):
    extra = {"task_id": "a/1", "text": "", "idx": 1, "outputs": [], "test_list": [], "tags": (), "test": ""}
    assert box.grade({"code": "", "tests": "assert 1", **extra}).extra == extra
    assert "extra" not in box.grade({"code": ""}).to_dict()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"timout": 1}, "did you mean 'timeout'"),
        ({"test": ""}, "did you mean 'tests'"),
        ({"Cases": []}, "did you mean 'cases'"),
        ({"stdni": ""}, "did you mean 'stdin'"),
        ({"stopOnFailure": True}, "did you mean 'stop_on_failure'"),
        ({"isolation": "gvisor"}, "set on the Sandbox"),
        ({"tests": "", "cases": [{}]}, "tests and cases do not go together"),
        ({"tests": "", "module": "a.py"}, "module is a name"),
        ({"tests": 1}, "tests: give text"),
        ({"tests": "", "timeout": 0}, "timeout"),
        ({"module": "a"}, "has no tests"),
        ({"checker": ""}, "needs cases"),
        ({"cases": [{"expected_stdout": ""}], "ignore_case": True}, "ignore_case"),
    ],
)
def test_a_wrong_field_is_refused(box, fields, cause):
    with pytest.raises(hutch.OptionError, match=cause):
        box.grade({"code": "", **fields})


def test_skipped_cases_count_against_the_score(box):
    cases = [{"expected_stdout": text} for text in ("1\n", "2\n", "1\n", "1\n")]
    assert box.grade({"code": "print(1)", "cases": cases, "stop_on_failure": True}).score == 0.25
