"""What people type in notebooks besides Python."""

import os

import pytest

import hutch
from support import host
from support.wheels import conda_python


def printed(session, code):
    result = session.run(code)
    assert result.ok, result.to_text()
    return result.stdout


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print(1)\n!echo 2\nprint(3)", "1\n2\n3\n"),
        ("  !echo indented", "indented\n"),
        ("for n in range(2):\n    if n:\n        !echo {n} $n\n    print('-')", "-\n1 1\n-\n"),
        ("def f(word):\n    !echo {word.upper()} $word.txt\nf('a')", "A a.txt\n"),
        ("x = !echo a; echo b >&2\nprint(x, x.s, x.grep('A'), x[0])", "['a', 'b'] a b ['a'] a\n"),
        ("d = {}\nd['k'], rest = !printf 'a b\\nc'\nprint(d)", "{'k': 'a b'}\n"),
        ("!echo it\\'s \\\n  joined # and a (comment\nprint(2)", "it's joined\n2\n"),
        ("!exit 3\nprint(_exit_code)", "3\n"),
        (
            "v = 'py'\n!v=sh; echo $v $$v '$v' $USER {{v}} {3.14159:.2f} {v[:1]}",
            "py sh $v guest {v} 3.14 p\n",
        ),
        ("!echo a b | awk '{print $2}'; echo ${USER} {a,b}", "b\nguest a b\n"),
        (
            "print('a = %d' % 1)\ns = '''\n!echo no\n%time\n'''\n!echo yes\nprint(s.split())",
            "a = 1\nyes\n['!echo', 'no', '%time']\n",
        ),
        ("b = 2\nn = (7\n%b)\nm = 9 \\\n%b\nk = (1\n!= 2)\n!echo $n $m $k", "1 1 True\n"),
        ("print(1)\r\n!echo é\r\n", "1\né\n"),
        ("import asyncio\nn = await asyncio.sleep(0, 4)\n!echo $n", "4\n"),
        ("%%bash\nfor n in 1 2; do\n  echo {n} $n\ndone", "{n} 1\n{n} 2\n"),
        ("\n# why\n%%sh -s one 'and two'\necho \"$2\"", "and two\n"),
        ("%%bash --no-raise-error\necho a; false", "a\n"),
        ("%matplotlib inline\n%env A=b c\n%env D {1 + 1}\n!echo $A $D", "env: A=b c\nenv: D=2\nb c 2\n"),
        ("%mkdir d\n%ls", "d\n"),
        ("%%capture out\nprint(1)\n!echo 2; echo 3 >&2", ""),
    ],
)
def test_what_a_snippet_prints(session, code, stdout):
    assert printed(session, code) == stdout


def test_valid_python_is_left_alone(session):
    assert session.run("time = 4\n(7\n%time, '''\n!ls\n%%bash''', 1\n!= 2)").value == [
        3,
        "\n!ls\n%%bash",
        True,
    ]
    assert session.run("hasattr(__builtins__, '__hutch_magic__')").value is False
    session.run("%pwd")
    assert session.run("hasattr(__builtins__, '__hutch_magic__')").value is True


@pytest.mark.parametrize("code", ["x = (1 %\n", "!= 2", "% 2", "print('100%'", "f(a = !ls)", "x = 1\0 %a"])
def test_other_mistakes_are_still_syntax_errors(session, code):
    error = session.run(code).error
    assert error.type in ("SyntaxError", "ValueError") and "During handling" not in error.traceback


def test_a_plain_run_is_plain_python(box):
    assert box.run("!echo hello").error.type == "SyntaxError"
    assert box.run("import IPython.display").error.type == "ModuleNotFoundError"


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("!echo a \\\n b\n%pwd\nboom()", 4),
        ("%%time\n\nboom()", 3),
        ("pass\n%time boom()", 2),
        ("%%timeit -n1 -r1\npass\nboom()", 3),
        ("!echo it's\nboom(]", 2),
        ("pass\n%cd boom", 2),
    ],
)
def test_tracebacks_show_the_line_as_it_was_typed(session, code, line):
    trace = session.run(code).error.traceback
    last = trace.rpartition("File ")[2].splitlines()
    assert f"line {line}" in last[0] and last[1].strip() == code.splitlines()[line - 1]
    assert "_hutch" not in trace and "During handling" not in trace


def test_an_unknown_magic_lists_the_known_ones(session):
    for code in ("%nonsense 1", "%%nonsense\nit's"):
        error = session.run(code).error
        assert error.type == "UsageError" and f"no magic {code.split()[0]}." in error.message
        assert "%timeit" in error.message and "%%writefile" in error.message
    assert "first line" in session.run("x = 1\n%%time\nx").error.message


def test_a_failing_script_is_an_error(session):
    result = session.run("%%bash\necho before; echo why >&2; exit 7")
    assert (result.error.type, result.stdout) == ("CalledProcessError", "before\n")
    assert "status 7" in result.error.message and result.stderr.startswith("why\n")


def test_a_command_that_takes_too_long_leaves_the_session(session):
    assert session.run("x = 1\n!sleep 20", timeout=0.3).status == "timeout"
    assert session.run("x").value == 1


def test_time_keeps_values_and_variables(session):
    for code in (
        "%time a = 2\nb = %time a * 3\n%time b",
        "%%time\nimport asyncio\nc = await asyncio.sleep(0, 6)\nc",
    ):
        result = session.run(code)
        assert result.value == 6 and "CPU times: user " in result.stdout and "\nWall time: " in result.stdout
    assert session.run("def f(n):\n    m = %time n + 1\n    return m\nf(c)").value == 7
    assert session.run("%time 1;").value is None
    assert printed(session, "%time !echo a").startswith("a\nCPU")


def test_timeit_runs_as_often_as_asked(session):
    result = session.run(
        "calls = []\nt = %timeit -n 3 -r2 -o calls.append(1)\nlen(calls), t.loops, t.best > 0"
    )
    assert result.value == [6, 3, True] and "of 2 runs, 3 loops each)" in result.stdout
    assert printed(session, "%%timeit -n2 -r2 -q n = 0\nn += 1\nprint(n)") == "1\n2\n1\n2\n"
    assert session.run("%timeit").error.type == "UsageError"


def test_files_are_written_imported_and_run(session):
    assert printed(session, "%%writefile 'my dir/m.py'\nA = '{x} $y'\n!= = (") == "Writing my dir/m.py\n"
    assert session.read_file("my dir/m.py") == b"A = '{x} $y'\n!= = (\n"
    assert printed(session, "%%writefile 'my dir/m.py'\nimport sys\n") == "Overwriting my dir/m.py\n"
    assert printed(session, "%%writefile -a 'my dir/m.py'\nA = sys.argv[1:]") == "Appending to my dir/m.py\n"
    result = session.run("%cd my dir\nimport m\n%run m.py 1 {1 + 1}\nhere = %pwd\n%cd -q -\nm.A, A, here")
    assert host.with_usual_paths(result.stdout) == "/workspace/my dir\n"
    assert result.value == [[], ["1", "2"], result.stdout.strip()]
    assert os.path.basename(session.run("%pwd").value) == "workspace"


def test_capture_ends_with_its_snippet(session):
    result = session.run("%%capture out\nprint(1)\n!echo 2; echo 3 >&2\n5")
    assert (result.stdout, result.stderr, result.value) == ("", "", None)
    assert session.run("out.stdout, out.stderr").value == ["1\n2\n", "3\n"]
    assert "ZeroDivisionError" in session.run("%%capture\n1 / 0").stderr
    assert printed(session, "print(4)") == "4\n"


def test_variables_can_be_read(session):
    assert session.run("%env USER").value == session.run("%env").value["USER"] == "guest"
    assert session.run("%env ABSENT").error.type == "UsageError"


def test_on_every_tier(tier, tier_box):
    with tier_box.session() as session:
        session.run("%%writefile m.py\nA = 6")
        result = session.run(
            "%matplotlib inline\nimport m\nfrom IPython.display import *\ndisplay(HTML('<hr>'))\n%time m.A"
        )
        assert (result.value, result.outputs[0]["text/html"]) == (6, "<hr>")
        result = session.run("!cat m.py")
        if "processes" in tier.lacks:
            assert "not available under wasm isolation" in result.error.message
        else:
            assert result.stdout == "A = 6\n"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14"])
def test_with_each_version_of_the_tokenizer(version):
    code = "s = f'''\n!no {1}\n'''\nif s:\n\n    # it's\n    x = !echo \"it's\" $1 \\(\n"
    code += "    %time y = (1, 2)\nprint(x, y, s.split())\n%time boom()"
    with hutch.Sandbox(python=conda_python(f"python={version}")) as box, box.session() as session:
        result = session.run(code)
    assert result.stdout.endswith("[\"it's (\"] (1, 2) ['!no', '1']\n")
    assert "line 10" in result.error.traceback and "%time boom()\nNameError" in result.error.traceback
