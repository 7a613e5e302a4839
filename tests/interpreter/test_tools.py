"""`call`, host tools, and the data that crosses."""

import asyncio
import math
import time

import pytest

import hutch

ECHO = "def echo(value): return value"
DATA = [
    None,
    [True, -1, 0.1, -0.0, 1e308, "é\0\U0001f407", "\ud800"],
    2**64 + 1,
    -(10**5000),
    [math.inf, -math.inf],
    b"\0\xff",
    {"nested": {"list": [[], {}]}},
    {1: "a", None: "b"},
    {"$bytes": "not a tag"},
]


@pytest.mark.parametrize("value", DATA, ids=range(len(DATA)))
def test_data_survives_every_crossing(box, value):
    seen = []
    tools = {"host": lambda data: seen.append(data) or data}
    result = box.call("def through(value): return host(value)", "through", [value], tools=tools)
    assert result.ok
    assert result.value == value
    assert seen == [value]
    assert hutch.Result.from_dict(result.to_dict()).value == value


def test_nan_survives_and_tuples_become_lists(box):
    nan, pair = box.call(ECHO, "echo", kwargs={"value": (math.nan, (1, 2))}).value
    assert math.isnan(nan) and pair == [1, 2]


def test_call_loads_a_plug_in_as_a_module(box):
    code = """
import dataclasses
@dataclasses.dataclass
class Sum:
    total: "int"
async def add(a, *, b):
    print("adding")
    return Sum(a + b).total
if __name__ == "__main__":
    print("as a script")
"""
    result = box.call(code, "add", [1], {"b": 2})
    assert (result.status, result.value, result.stdout) == ("ok", 3, "adding\n")


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("import sys\ndef f(): sys.exit(0)", "SystemExit"),
        ("import os\ndef f(): os._exit(0)", "SystemExit"),
        ("raise SystemExit", "SystemExit"),
        ("def g(): pass", "NameError"),
        ("def f(): raise KeyError(1)", "KeyError"),
        ("def f(): return object()", "TypeError"),
        ("def f(): x = []; x.append(x); return x", "ValueError"),
        ("class C:\n def __reduce__(self): return int, ()\ndef f(): return C()", "TypeError"),
    ],
)
def test_a_call_that_does_not_return_data_is_an_error(box, code, kind):
    result = box.call(code, "f")
    assert (result.status, result.error.type, result.value) == ("error", kind, None)


def test_arguments_that_are_not_data_are_refused_on_the_host(box):
    with pytest.raises(hutch.OptionError, match="object is not JSON data"):
        box.call(ECHO, "echo", [object()])


async def double(n):
    await asyncio.sleep(0)
    return 2 * n


def test_tools_may_be_sync_or_async_under_either_sandbox(box):
    tools = {"double": double, "join": lambda *parts, by: by.join(parts)}
    code = "print(double(4), join('a', 'b', by='-'))"

    async def main():
        async with hutch.AsyncSandbox() as other:
            return await other.run(code, tools=tools)

    assert box.run(code, tools=tools).stdout == asyncio.run(main()).stdout == "8 a-b\n"


def test_a_tools_exception_comes_without_its_traceback(box):
    def secret_lookup(key):
        raise KeyError(key)

    with box.session(tools={"lookup": secret_lookup, "opaque": object}) as session:
        for caught in ("KeyError", "ToolError"):
            assert session.run(f"try: lookup('k')\nexcept {caught} as e: got = e.args\ngot").value == ["k"]
        result = session.run("lookup('k')")
        assert (result.error.type, result.error.message) == ("KeyError", "'k'")
        assert "secret_lookup" not in result.error.traceback and "test_tools" not in result.error.traceback
        assert "not JSON data" in session.run("opaque()").error.message
        assert "not JSON data" in session.run("lookup({1})").error.message


def test_time_in_a_tool_is_not_the_guests(either_box):
    result = either_box.run("wait(1.3)", tools={"wait": time.sleep}, timeout=1)
    assert result.ok and result.usage.wall_ms < 1000


def test_calls_are_capped_in_number_for_each_snippet(box):
    calls = []
    with box.session(tools={"note": calls.append}, tool_calls=3) as session:
        result = session.run("for i in range(10): note(i)")
        assert (result.error.type, result.limits_hit, calls) == ("ToolError", ["tool_calls"], [0, 1, 2])
        assert session.run("for i in range(3): note(i)").ok


def test_calls_are_capped_in_size_both_ways(box):
    calls = []
    with box.session(tools={"note": calls.append, "text": lambda n: "x" * n}, tool_size="1k") as session:
        for code in ("note('x' * 2000)", "text(2000)"):
            result = session.run(code)
            assert (result.error.type, result.limits_hit) == ("ToolError", ["tool_size"])
        assert session.run("note(text(500))").ok
    assert calls == ["x" * 500]


def test_an_unknown_tool_is_denied(box):
    code = "from _hutch.host import _tool as call\nprint(call('known')())\ncall('other')()"
    result = box.run(code, tools={"known": lambda: 1})
    assert (result.stdout, result.error.type) == ("1\n", "ToolError")
    assert result.denied == [hutch.Denial("tool", "other")]


def test_threads_each_get_their_own_answer(either_box):
    code = """
from concurrent.futures import ThreadPoolExecutor
def main():
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(square, range(50)))
"""
    assert either_box.call(code, "main", tools={"square": lambda n: n * n}).value == [
        n * n for n in range(50)
    ]


def test_a_tool_may_use_the_same_sandbox():
    with hutch.Sandbox(concurrency=1) as box:
        assert (
            box.run("print(inner())", tools={"inner": lambda: box.run("print(1)").stdout}).stdout == "1\n\n"
        )


def test_an_interrupt_during_a_tool_keeps_answers_in_step(box):
    def slow():
        session.interrupt()
        return "late"

    with box.session(tools={"slow": slow, "quick": lambda: "prompt"}) as session:
        assert session.run("import time; slow(); time.sleep(20)").error.type == "KeyboardInterrupt"
        assert session.run("quick()").value == "prompt"


def test_a_tool_calling_thread_does_not_upset_later_snippets(box):
    start = """
import threading
answers = []
def ask():
    for n in range(300):
        answers.append(same(n))
thread = threading.Thread(target=ask)
thread.start()
"""
    with box.session(tools={"same": lambda n: n}) as session:
        session.run(start)
        assert [session.run(f"{n}").value for n in range(30)] == list(range(30))
        assert session.run("thread.join(); answers").value == list(range(300))
