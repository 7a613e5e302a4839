"""What lasts from one snippet to the next, and what limits each."""

import asyncio
import contextlib
import threading
import time

import pytest

import hutch
from support import host

# Like every hog here, it stops by itself.
SPIN = "import time\nend = time.monotonic() + 20\nwhile time.monotonic() < end: pass"


def test_variables_and_files_last_and_sessions_are_apart(box, session):
    assert session.run("import math\nx = 41\ndef f(): return x + 1\nopen('a', 'w').write('hi')").ok
    result = session.run("f(), open('a').read(), math.floor(1.5)")
    assert result.value == [42, "hi", 1]
    assert (result.status, result.exit_code, result.signal, result.session_ended) == ("ok", None, None, False)
    with box.session() as other:
        assert other.run("x").error.type == "NameError"
        assert other.list_files() == []


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("1\n2", 2),
        ("x = 1", None),
        ("", None),
        ("# only a comment", None),
        ("0", 0),
        ("'text'", "text"),
        ("x = 1; x  # a comment;", 1),
        ("'é' ;  # as in a notebook, this hides the value", None),
        ("(1 +\n 2)\n\n", 3),
        ("if True:\n    5", None),
        ("\ufeffx = 2\r\nx\r\n", 2),
        ("import asyncio\nawait asyncio.sleep(0, 7)", 7),
        ("import asyncio\nx = await asyncio.sleep(0, 7)\nx + 1", 8),
        ("import asyncio\nasyncio.run(asyncio.sleep(0, 9))", 9),
        ("import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 6))\nawait task", 6),
    ],
)
def test_the_last_expression_is_the_value(session, code, value):
    result = session.run(code)
    assert (result.status, result.value, result.outputs, result.stderr) == ("ok", value, [], "")


def test_the_last_value_is_underscore_unless_the_guest_uses_that_name(session):
    assert [session.run(code).value for code in ("20", "_ + 1", "_ = str", "5", "_(3)")] == [
        20,
        21,
        None,
        5,
        "3",
    ]


def test_a_task_outlives_its_snippet(session):
    session.run(
        "import asyncio\ngo = asyncio.Event()\ntask = asyncio.create_task(go.wait())\nawait asyncio.sleep(0)"
    )
    assert session.run("go.set()\nawait task").value is True


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("import asyncio\nawait asyncio.sleep(0)\n1 / 0", "ZeroDivisionError"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("exit()", "SystemExit"),
        ("input()", "EOFError"),
        ("def f(): f()\nf()", "RecursionError"),
    ],
)
def test_an_error_keeps_the_state(session, code, kind):
    session.run("kept = 1")
    result = session.run(code)
    assert (result.status, result.error.type, result.session_ended) == ("error", kind, False)
    assert code.splitlines()[-1] in result.error.traceback
    assert "_hutch" not in result.error.traceback
    assert session.run("print(kept)").stdout == "1\n"


def test_a_traceback_shows_an_earlier_snippets_source(session):
    session.run("def f():\n    return {}['key']")
    assert "return {}['key']" in session.run("f()").error.traceback


def test_each_snippet_has_its_own_streams(session):
    code = "import os, sys\nprint(input(), end='')\nprint('e', file=sys.stderr)\nos.system('echo child')"
    for word in ("one", "two"):
        result = session.run(code, stdin=word)
        assert (result.stdout.replace("child\n", ""), result.stderr) == (word, "e\n")
        assert "child\n" in result.stdout


def test_multiprocessing_works_on_a_snippets_functions(session):
    session.run("import multiprocessing\ndef square(n): return n * n")
    code = "with multiprocessing.get_context('fork').Pool(2) as pool: out = pool.map(square, [2, 3])\nout"
    assert session.run(code).value == [4, 9]


def test_files_go_in_and_out_between_snippets(session):
    session.write_file("in/a.bin", bytes(range(256)))
    session.write_file("b.txt", "é")
    result = session.run("open('in/new', 'wb').write(open('in/a.bin', 'rb').read()[:2])")
    assert result.files == {"in/new": b"\0\1"}
    assert session.run("1").files == {}
    assert session.run("open('b.txt', 'a').write('!')").files == {"b.txt": "é!".encode()}
    session.write_file("b.txt", "")
    assert session.read_file("b.txt") == b""
    assert session.list_files() == ["b.txt", "in/a.bin", "in/new"]
    with pytest.raises(FileNotFoundError):
        session.read_file("missing")


def test_a_module_written_between_snippets_can_be_imported(session):
    for number in range(20):
        session.write_file(f"m{number}.py", f"n = {number}")
        assert session.run(f"import m{number}; m{number}.n").value == number


def test_file_requests_follow_no_link_out_of_the_workspace(session, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("secret")
    session.run(
        f"import os\nos.symlink({str(decoy)!r}, 'f')\nos.symlink({str(tmp_path)!r}, 'd')\nos.mkfifo('p')"
    )
    for path in ("f", "d/decoy", "p", str(decoy), f"../..{decoy}"):
        with pytest.raises(hutch.OptionError):
            session.read_file(path)
    for path in ("d/decoy", str(decoy), f"../..{decoy}"):
        with contextlib.suppress(hutch.OptionError):  # or else it goes to the guest's own /tmp
            session.write_file(path, "changed")
    assert session.list_files() == []
    session.write_file("plain", "fine")
    assert (session.read_file("plain"), decoy.read_text()) == (b"fine", "secret")


@pytest.mark.parametrize(
    ("code", "limit", "status"),
    [
        (SPIN, {"timeout": 0.2}, "timeout"),
        (SPIN, {"timeout": "1us"}, "timeout"),
        ("import time; time.sleep(20)", {"timeout": 0.2}, "timeout"),
        ("import asyncio; await asyncio.sleep(20)", {"timeout": 0.5}, "timeout"),
        ("import subprocess; subprocess.run(['sleep', '20'])", {"timeout": 0.5}, "timeout"),
        (SPIN, {"cpu_time": 0.2}, "cpu_limit"),
        ("for _ in range(10**6): print('x' * 99)", {"output": "10k"}, "output_limit"),
        ("display('x' * 20_000)", {"output": "10k"}, "output_limit"),
    ],
    ids=["spin", "not-begun", "sleep", "await", "child", "cpu", "print", "display"],
)
def test_a_snippet_over_its_limit_is_interrupted_and_the_state_survives(either_box, code, limit, status):
    with either_box.session() as session:
        session.run("import asyncio, subprocess\nkept = 1")
        result = session.run(code, **limit)
        assert (result.status, result.limits_hit, result.session_ended) == (status, list(limit), False)
        assert len(result.stdout) <= 10 * 1024
        after = session.run("await asyncio.sleep(0.02, kept)")
        assert (after.status, after.value, after.stdout + after.stderr, after.limits_hit) == ("ok", 1, "", [])


def test_a_snippet_that_ignores_the_interrupt_ends_the_session(either_box):
    with either_box.session() as session:
        session.run("import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)")
        result = session.run(SPIN, timeout=0.1)
        assert (result.status, result.session_ended) == ("timeout", True)
        assert "session has ended" in result.to_text()
        with pytest.raises(hutch.SessionEndedError):
            session.run("1")


def test_output_counts_for_each_snippet(box):
    with box.session(output="10k") as session:
        assert [session.run("print('x' * 8000)").status for _ in range(3)] == ["ok"] * 3


def test_memory_counts_for_the_session(either_box):
    with either_box.session(memory="100m") as session:
        assert session.run("import time; held = [b'x' * (60 << 20)]").ok
        result = session.run("held.append(b'y' * (60 << 20)); time.sleep(20)")
        assert (result.status, result.session_ended) == ("memory_limit", True)


def test_disk_counts_for_the_session(box):
    with box.session(disk="2m") as session:
        session.write_file("a", bytes(1_200_000))
        with pytest.raises(hutch.OptionError, match="disk"):
            session.write_file("b", bytes(1_200_000))
        with pytest.raises(hutch.OptionError, match="disk"):
            session.write_file("a", bytes(3_000_000))
        assert (session.list_files(), len(session.read_file("a"))) == (["a"], 1_200_000)
        result = session.run("open('b', 'wb').write(bytes(1_200_000))")
        if not host.has_namespaces():  # the folder is measured, so the write succeeds and the session ends
            assert (result.status, result.limits_hit, result.session_ended) == ("error", ["disk"], True)
            return
        assert (result.error.type, result.limits_hit, result.session_ended) == ("OSError", ["disk"], False)
        assert session.run("import os; os.remove('a'); open('b', 'wb').write(bytes(1_200_000))").ok


@pytest.mark.parametrize(
    ("code", "status"), [("import os; os._exit(0)", "error"), ("import os; os.abort()", "crashed")]
)
def test_an_interpreter_that_dies_ends_the_session(session, code, status):
    result = session.run(code)
    assert (result.status, result.session_ended) == (status, True)
    with pytest.raises(hutch.SessionEndedError):
        session.list_files()


def test_background_threads_get_no_cpu_between_snippets(either_box):
    start = """
import threading, time
ticks = []
def tick():
    for _ in range(4000):
        ticks.append(time.monotonic())
        time.sleep(0.005)
threading.Thread(target=tick, daemon=True).start()
"""
    with either_box.session() as session:
        session.run(start)
        time.sleep(0.1)  # a pause by signal is not instant
        quiet_from = time.monotonic()
        time.sleep(0.3)
        quiet_until = time.monotonic()
        ticks = session.run("seen = len(ticks)\nwhile len(ticks) < seen + 3: time.sleep(0.005)\nticks").value
    assert not [tick for tick in ticks if quiet_from < tick < quiet_until]
    assert ticks[-1] > quiet_until


def test_usage_is_the_snippets_own(session):
    busy = session.run("import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass")
    assert busy.usage.cpu_ms >= 280 > session.run("1").usage.cpu_ms


def test_interrupt_stops_only_a_running_snippet(session):
    session.interrupt()
    assert session.run("kept = 1").ok
    stop = lambda *_: threading.Thread(target=session.interrupt).start()  # noqa: E731
    result = session.run(f"print(end='!', flush=True)\n{SPIN}", on_output=stop)
    assert (result.status, result.error.type) == ("error", "KeyboardInterrupt")
    assert session.run("kept").value == 1


def test_a_second_interrupt_does_not_cut_the_report_of_the_first(session):
    code = """
        import signal, sys
        def hook(*_):
            signal.raise_signal(signal.SIGINT)
            print("reported")
        sys.excepthook = hook
        signal.raise_signal(signal.SIGINT)
    """
    result = session.run(code)
    assert (result.error.type, result.stdout) == ("KeyboardInterrupt", "reported\n")
    assert session.run("signal.raise_signal(signal.SIGINT)").error.type == "KeyboardInterrupt"


def test_an_interrupt_while_an_error_is_described_does_not_lose_the_error(session):
    code = """
        import signal
        class Slow(Exception):
            def __str__(self):
                signal.raise_signal(signal.SIGINT)
                return "not interrupted"
        raise Slow
    """
    error = session.run(code).error
    assert (error.type, error.message) == ("Slow", "<str() failed>")


def test_an_idle_session_ends_and_says_why(box):
    with box.session(idle_timeout=0.2) as idle, box.session() as control:
        time.sleep(1)
        assert control.run("1").ok
        with pytest.raises(hutch.SessionEndedError, match="idle_timeout"):
            idle.run("1")


def test_a_session_in_use_ends_at_its_lifetime(box):
    with box.session(lifetime=2) as session:
        result = session.run("import time; time.sleep(20)")
    assert (result.status, result.limits_hit, result.session_ended) == ("timeout", ["lifetime"], True)


def test_idle_sessions_take_no_turn_from_runs():
    with hutch.Sandbox(concurrency=1) as box:
        sessions = [box.session() for _ in range(3)]
        assert box.run("pass").ok
        assert [session.run(f"{number}").value for number, session in enumerate(sessions)] == [0, 1, 2]
    with pytest.raises(hutch.SessionEndedError):
        sessions[0].run("1")


def test_a_fresh_session():
    with hutch.Sandbox(fresh=True) as box, box.session() as session:
        session.run("x = 2")
        assert session.run(SPIN, timeout=0.1).status == "timeout"
        assert session.run("x").value == 2


def test_an_async_session():
    async def main():
        async with hutch.AsyncSandbox() as box, box.session() as session:
            await session.write_file("n", "4")
            first, second = await asyncio.gather(session.run("n = int(open('n').read())"), session.run("n"))
            stopped = await session.run(f"print(end='!')\n{SPIN}", on_output=lambda *_: session.interrupt())
            return first.ok, second.value, stopped.error.type, await session.list_files()

    assert asyncio.run(main()) == (True, 4, "KeyboardInterrupt", ["n"])


@pytest.mark.slow
def test_two_hundred_sessions_live_side_by_side():
    with hutch.Sandbox() as box:
        sessions = [box.session() for _ in range(200)]
        for number, session in enumerate(sessions):
            session.run(f"n = {number}")
        results = [session.run("n") for session in sessions]
    assert [result.value for result in results] == list(range(200))
    assert sum(result.usage.peak_memory_bytes for result in results) < 2 << 30
