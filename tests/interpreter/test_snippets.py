"""What a notebook forgives in a snippet."""

import pytest

FUTURE = "from __future__ import annotations"
ANNOTATED = "def f(x: Later): pass\nprint(f.__annotations__)"


def last_of(session, *snippets, **options):
    for snippet in snippets[:-1]:
        session.run(snippet)
    result = session.run(snippets[-1], **options)
    assert result.ok, result.to_text()
    return result


@pytest.mark.parametrize(
    "snippets",
    [
        [FUTURE, ANNOTATED],
        [f"{FUTURE}\n1 / 0", "pass", ANNOTATED],
        [f"import os\n{FUTURE}\n{ANNOTATED}"],
        [f"%matplotlib inline\n{FUTURE}", ANNOTATED],
        [FUTURE, "%timeit -q -n 1 -r 1 def f(x: Later): pass\n" + ANNOTATED],
    ],
)
def test_a_future_import_lasts(session, snippets):
    assert last_of(session, *snippets).stdout == "{'x': 'Later'}\n"


def test_a_future_import_that_did_not_compile_has_no_effect(session):
    assert session.run(f"{FUTURE}\nreturn").error.type == "SyntaxError"
    assert session.run(ANNOTATED).error.type == "NameError"


@pytest.mark.parametrize(
    "code",
    [
        "    x = 6\n    x * 7",
        "\n\t\tif True:\n\t\t\tx = 6\n\n\t\tx * 7\n\t",
        "# why\n  x = 6\r\n# and\r\n  x * 7\r\n",
        "\ufeff  42",
        " x = 6\nx * 7",
        "    x = '''a\n    b'''\n    len(x) * 14",
        "    x = 6\n    y = !echo 7\n    x * int(y[0])",
        "%%time\n    x = 6\n    x * 7",
    ],
)
def test_a_snippet_may_be_indented_as_a_whole(session, code):
    assert last_of(session, code).value == 42


def test_errors_in_an_indented_snippet_keep_their_lines(session):
    assert "line 3, in <module>\n    x / 0\n" in session.run("\n    x = 1\n    x / 0").error.traceback
    assert session.run("  x = 1\n    y = 2").error.type == "IndentationError"


@pytest.mark.parametrize(
    "spoiler",
    [
        "sys.{name}.close()",
        "with sys.{name} as stream: pass",
        "sys.{name}.buffer.close()",
        "sys.{name}.detach();",
        "os.close({fd})",
        "open({fd}, 'w').close()",
        "with open('log', 'w') as sys.{name}: pass",
        "sys.{name} = None",
        "del sys.{name}",
        "io.TextIOWrapper(sys.{name}.buffer);",
    ],
)
@pytest.mark.parametrize(("name", "fd"), [("stdout", 1), ("stderr", 2)])
def test_a_closed_stream_does_not_spoil_the_session(session, spoiler, name, fd):
    result = last_of(
        session,
        f"import io, os, sys\nkept = sys.{name}",
        spoiler.format(name=name, fd=fd),
        f"print('é', file=sys.{name})\nprint(2, file=kept, flush=True)\nos.system('echo 3 >&{fd}')",
    )
    assert getattr(result, name) == "é\n2\n3\n"


def test_an_unbuffered_stream_is_opened_again_too(box):
    with box.session(env={"PYTHONUNBUFFERED": "1"}) as session:
        assert last_of(session, "import sys; sys.stdout.close()", "print(1, flush=True)").stdout == "1\n"


def test_stdout_may_be_wrapped_again_and_again(session):
    code = "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\nprint('é')"
    assert [session.run(code).stdout for _ in range(3)] == ["é\n"] * 3


def test_a_redirection_lasts(session):
    result = last_of(session, "import io, sys\nsys.stdout = io.StringIO()", "print(1)\nsys.stdout.getvalue()")
    assert (result.stdout, result.value) == ("", "1\n")


def test_a_session_mends_its_streams_under_every_isolation(tier_box):
    with tier_box.session() as session:
        result = last_of(session, "import os, sys; sys.stdout.close(); os.close(1)", "print('still here')")
        assert result.stdout == "still here\n"


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("list(range(100_000))", "[0, 1, 2, "),
        ("'é' * 5_000", "'ééé"),
        ("bytes(10**5)", "b'\\x00"),
        ("set(range(100_000))", "{0, 1, 2, "),
        ("{'rows': [[0.5] * 10**4] * 10**4}", "{'rows': [[0.5, "),
        ("import collections; collections.deque(range(10_000))", "deque([0, 1, "),
        ("type('T', (), {'_repr_html_': lambda _: 'x' * 10**5, '__repr__': lambda _: 'table'})()", "table"),
        ("1 << 10**6", "<int object"),
    ],
)
def test_a_last_expression_over_the_output_limit_is_shortened(session, code, start):
    result = last_of(session, code, output="10k")
    assert (result.value, result.error, result.stderr) == (None, None, "")
    assert (result.truncated, result.limit_values) == (True, {"output": "10k"})
    (output,) = result.outputs
    assert output["text/plain"].startswith(start) and "shortened" in output["text/plain"]


def test_a_huge_last_expression_is_kept_and_needs_no_more_memory(box):
    with box.session(memory="200m") as session:
        assert last_of(session, "list(range(3_000_000))").truncated
        assert session.run("len(_)").value == 3_000_000


def test_a_last_expression_that_fits_is_whole(session):
    result = last_of(session, "[1] * 5_000", output="10k")
    assert (result.value, result.truncated, result.limits_hit) == ([1] * 5_000, False, [])
    result = last_of(session, "loop = []; loop += loop, loop; loop")
    assert (result.outputs, result.truncated) == ([{"text/plain": "[[...], [...]]"}], False)
