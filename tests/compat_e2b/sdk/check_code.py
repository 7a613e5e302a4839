import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import e2b
import e2b_code_interpreter
import pytest
from common import PATIENCE_S


def test_state_values_and_logs(box):
    assert box.run_code("x = 1").results == []
    done = box.run_code("import sys; print('a\\u2028\\x85é'); print('b', file=sys.stderr); x + 1")
    assert (done.text, done.execution_count, done.error) == ("2", 2, None)
    assert ("".join(done.logs.stdout), "".join(done.logs.stderr)) == ("a\u2028\x85é\n", "b\n")
    assert [box.run_code(code).text for code in ("'hi'", "(1,)", "{2}", "None")] == [
        "hi",
        "(1,)",
        "{2}",
        None,
    ]
    assert box.run_code("{'a': [1]}").results[0].json == {"a": [1]}
    assert box.run_code("import asyncio; await asyncio.sleep(0, 5)").text == "5"
    assert "".join(box.run_code("!pwd").logs.stdout).strip() == "/home/user"
    assert "".join(box.run_code("echo $((6 * 7))", language="bash").logs.stdout) == "42\n"


def test_an_error(box):
    seen = []
    error = box.run_code("def f(): return 1 / 0\nf()", on_error=seen.append).error
    assert (error.name, error.value, seen) == ("ZeroDivisionError", "division by zero", [error])
    assert "return 1 / 0" in error.traceback
    broken = box.run_code("(")
    assert (broken.error.name, broken.logs.stderr) == ("SyntaxError", [])


def test_output_comes_while_the_code_runs(box):
    started = threading.Event()
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)\n'ended'"
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(box.run_code, code, on_stdout=lambda _: started.set())
        assert started.wait(PATIENCE_S)
        second = threads.submit(box.run_code, "_ + '!'")
        box.files.write("go", "")
        assert (first.result().text, second.result().text) == ("ended", "ended!")


def test_variables_for_one_execution(sdk):
    box, code = sdk.create(envs={"A": "sandbox"}), "import os; os.environ['A'], os.environ.get('B')"
    assert box.run_code(code, envs={"A": "1", "B": "2"}).text == "('1', '2')"
    assert box.run_code(code).text == "('sandbox', None)"


def test_a_timeout_interrupts_and_keeps_the_state(box):
    box.run_code("import time; x = 1")
    sleeper = box.commands.run("sleep 100", background=True)
    with pytest.raises(e2b.TimeoutException):
        box.run_code("time.sleep(100); x = 2", timeout=0.5)
    assert (box.run_code("x", timeout=PATIENCE_S).text, sleeper.kill()) == ("1", True)


def test_a_kill_during_an_execution_is_reported(box):
    started = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            box.run_code, "print(); import time; time.sleep(100)", on_stdout=lambda _: started.set()
        )
        assert started.wait(PATIENCE_S)
        box.kill()
        with pytest.raises(e2b.TimeoutException, match="killed"):
            running.result()


def test_contexts(box):
    where = "import os; os.getcwd(), globals().get('x')"
    box.run_code("x = 'first'")
    other = box.create_code_context(cwd="/tmp")
    assert box.run_code(f"x = 'other'; {where}", context=other).text == "('/tmp', 'other')"
    assert box.run_code(where).text == "('/home/user', 'first')"
    assert [(each.language, each.cwd) for each in box.list_code_contexts()] == [
        ("python", "/home/user"),
        ("python", "/tmp"),
    ]
    box.restart_code_context(other)
    restarted = box.run_code(where, context=other)
    assert (restarted.text, restarted.execution_count) == ("('/tmp', None)", 1)
    box.remove_code_context(other)
    with pytest.raises(e2b.NotFoundException):
        box.run_code("1", context=other)
    with pytest.raises(e2b.SandboxException, match="FileNotFoundError"):
        box.create_code_context(cwd="/absent")
    assert len(box.list_code_contexts()) == 1


def test_rich_results(box):
    code = """
class Rich:
    def _repr_mimebundle_(self, **_):
        return {"text/html": "<b>", "text/latex": "$x$", "image/svg+xml": "<svg/>", "a/b": "c"}
display(Rich()); 7"""
    seen = []
    shown, last = box.run_code(code, on_result=seen.append).results
    assert (shown.html, shown.latex, shown.svg, shown.extra) == ("<b>", "$x$", "<svg/>", {"a/b": "c"})
    assert (shown.is_main_result, last.is_main_result, last.formats(), len(seen)) == (
        False,
        True,
        ["text"],
        2,
    )


def test_tables_and_charts():
    with e2b_code_interpreter.Sandbox.create() as box:
        table = box.run_code("import pandas as pd; pd.DataFrame({'a': [1, 2], 'b': ['x', None]})").results[0]
        assert (table.data, "<table" in table.html) == ({"a": [1, 2], "b": ["x", None]}, True)

        def chart(code):
            done = box.run_code(f"import matplotlib.pyplot as plt\n{code}\nplt.show()")
            assert (done.error, done.logs.stderr) == (None, [])
            assert base64.b64decode(done.results[0].png).startswith(b"\x89PNG")
            return done.results[0].chart

        line = chart(
            "plt.plot([1, 2], [3, 4], label='up'); plt.axhline(3); plt.title('T'); plt.xlabel('Time (s)')"
        )
        assert (line.type, line.title, line.x_label, line.x_unit, line.y_unit) == (
            "line",
            "T",
            "Time (s)",
            "s",
            None,
        )
        assert [(each.label, each.points) for each in line.elements] == [("up", [(1, 3), (2, 4)])]
        dated = chart(
            "plt.scatter(pd.date_range('2030-01-01', periods=2), [1, float('nan')]); plt.yscale('log')"
        )
        assert (dated.type, dated.x_scale, dated.y_scale) == ("scatter", "datetime", "log")
        assert dated.elements[0].points[0] == ("2030-01-01T00:00:00+00:00", 1)
        for code in (
            "plt.bar(['a', 'b'], [5, 6], label='n')",
            "pd.DataFrame({'n': [5, 6]}, ['a', 'b']).plot.barh()",
        ):
            assert [(each.label, each.group, each.value) for each in chart(code).elements] == [
                ("a", "n", 5),
                ("b", "n", 6),
            ]
        pie = chart("plt.pie([1, 3], labels=['a', 'b'])")
        assert [(each.label, round(each.angle)) for each in pie.elements] == [("a", 90), ("b", 270)]
        for options in ("", "patch_artist=True"):
            [each] = chart(f"plt.boxplot([1, 2, 3, 4, 50], {options}); plt.xticks([1], ['a'])").elements
            assert list(vars(each).values()) == ["a", 1, 2, 3, 4, 4, [50]]
        both = chart("_, (a, b) = plt.subplots(2); a.plot([1]); b.imshow([[1]]); plt.suptitle('S')")
        assert (both.type, both.title, [each.type for each in both.elements]) == (
            "superchart",
            "S",
            ["line", "unknown"],
        )
