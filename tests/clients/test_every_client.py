"""The blocking and async clients, local and remote, behave alike."""

import asyncio
import contextlib
import dataclasses
import math
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch
from clients.driving import PATIENCE_S, undriven
from server.serving import SLEEPER
from support import wait_until
from support.processes import is_alive


@contextlib.contextmanager
def sleeping(session):
    """Gives the future of a snippet that has started, and that outlasts the test's patience."""
    started = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(session.run, SLEEPER, on_output=lambda _, text: "\n" in text and started.set())
        assert started.wait(PATIENCE_S)
        yield future


def test_a_result_is_the_same(client, box):
    code = (
        "import os, sys\n"
        "sys.stdout.buffer.write(sys.stdin.buffer.read() + open('d/in', 'rb').read())\n"
        "open('out', 'wb').write(os.environb[b'V'] + sys.argv[1].encode()); open('left', 'w')\n"
        "raise ValueError('é')"
    )
    options = {"stdin": b"\xff", "files": {"./d/in": b"\0"}, "args": ["é"], "env": {"V": "a=b"}}
    expected, found = (each.run(code, collect=["out"], timeout="1m", **options) for each in (box, client))
    assert dataclasses.replace(found, usage=expected.usage) == expected
    assert (found.stdout_bytes, found.files, client.info) == (b"\xff\0", {"out": "a=bé".encode()}, box.info)


def test_values_cross_without_loss(client):
    values = [7**9000, 2**64, b"\xff", -math.inf, {1: "a"}, {"$bytes": "x"}, "\ud800", 0.1]
    assert client.call("def f(*a, **k): return a, k", "f", values, {"k": b""}).value == [values, {"k": b""}]


def test_streamed_output_and_a_large_result_arrive_whole(client):
    data, seen = os.urandom(3 << 20), {"stdout": "", "stderr": ""}
    code = (
        "import shutil, sys; shutil.copy('a', 'b'); print('é\\u2028\\r\\n\\ndata: x'); sys.stderr.write('e')"
    )
    result = client.run(code, files={"a": data}, on_output=lambda k, text: seen.update({k: seen[k] + text}))
    assert seen == {"stdout": "é\u2028\r\n\ndata: x\n", "stderr": "e"}
    assert (result.stdout, result.files) == (seen["stdout"], {"b": data})


def test_tools_may_be_plain_or_async_and_may_fail(client):
    async def double(data):
        await asyncio.sleep(0)
        return data * 2

    tools = {"double": double, "nested": lambda: client.run("print(1)").stdout, "bad": {}.__getitem__}
    result = client.run("print(double(b'x'), nested(), end=''); bad('absent')", tools=tools)
    assert (result.stdout, "absent" in result.error.message) == ("b'xx' 1\n", True)


def test_each_denial_is_listed_once_in_order(client):
    code = (
        "import contextlib\n"
        "for name in ['b', 'ab', 'b', 'a', 'ab']:\n"
        "    with contextlib.suppress(Exception): known.__globals__['_tool'](name)()"
    )
    denied = client.run(code, tools={"known": int}).denied
    assert denied == [hutch.Denial("tool", name) for name in ("b", "ab", "a")]


def test_map_keeps_order_grades_and_reports_errors(client):
    tasks = [{"code": "print(input())", "stdin": str(n)} for n in range(10)]
    graded = {"code": "print(1)", "cases": [{"expected_stdout": "1\n"}]}
    *results, passed, wrong = client.map([*tasks, graded, {"cod": ""}], return_exceptions=True)
    assert [int(result.stdout) for result in results] == list(range(10))
    assert (passed.passed, type(wrong)) == (True, hutch.OptionError)


def test_concurrent_callers_get_their_own_answers(client):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: int(client.run(f"print({n})").stdout), range(40))) == list(range(40))


def test_cancelling_submitted_runs_frees_their_places(client):
    started = [threading.Event(), threading.Event()]
    jobs = [client.submit(SLEEPER, on_output=lambda *_, event=event: event.set()) for event in started]
    assert all(event.wait(PATIENCE_S) for event in started)
    for job in [client.submit(SLEEPER), *jobs]:
        job.cancel()
    assert client.submit("print(1)").result().stdout == "1\n"


@pytest.mark.parametrize("error", [BrokenPipeError, hutch.OptionError])
def test_a_handler_that_raises_ends_the_run_or_the_session(client, error):
    def fail(stream, text):
        raise error("mine")

    for _ in range(3):  # one more than there is room for
        with pytest.raises(error, match="mine"):
            client.run(SLEEPER, on_output=fail)
    with client.session() as session:
        with pytest.raises(error, match="mine"):
            session.run(SLEEPER, on_output=fail)
        with pytest.raises(hutch.SessionEndedError):
            session.run("1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memory": "lots"}, "lots"),
        ({"image": "x"}, "image"),
        ({"timout": 1}, "timout"),
        ({"args": "-v"}, "list"),
    ],
)
def test_a_wrong_option_names_the_cause(client, options, cause):
    with pytest.raises(hutch.OptionError, match=cause):
        client.run("", **options)
    assert client.run("").ok


def test_a_session_keeps_variables_files_and_tools(client):
    with client.session(tools={"double": lambda n: n * 2}, files={"a": "1"}) as session:
        assert session.run("n = double(int(open('a').read()))").ok
        session.write_file("b/é ?.bin", b"\xff")
        assert (session.list_files(), session.read_file("b/é ?.bin")) == (["a", "b/é ?.bin"], b"\xff")
        assert session.run("double(n)").value == 4
    with pytest.raises(hutch.SessionEndedError):
        session.run("1")


def test_a_refused_request_leaves_the_session_usable(client):
    with client.session() as session:
        with pytest.raises(FileNotFoundError):
            session.read_file("absent")
        for path in ("..", "../a", "/etc/passwd", ""):
            with pytest.raises(hutch.OptionError):
                session.write_file(path, "")
        with pytest.raises(hutch.OptionError, match="soon"):
            session.run("1", timeout="soon", on_output=print)
        assert session.run("1").value == 1


def test_a_session_s_callers_take_turns(client):
    with client.session() as session, ThreadPoolExecutor(4) as pool:
        session.run("n = 0")
        assert sorted(pool.map(lambda _: session.run("n += 1; n").value, range(12))) == list(range(1, 13))


def test_a_handler_cannot_use_its_own_session(client):
    with client.session() as session, pytest.raises(hutch.OptionError, match="session that called it"):
        session.run("print(1)", on_output=lambda *_: undriven(session).list_files())


def test_an_interrupt_keeps_the_session(client):
    with client.session() as session:
        session.run("kept = 1")
        with sleeping(session) as snippet:
            session.interrupt()
            assert snippet.result(PATIENCE_S).error.type == "KeyboardInterrupt"
        assert session.run("kept").value == 1


def test_a_session_whose_process_exits_has_ended(client):
    with client.session() as session:
        assert session.run("import os; os._exit(3)").session_ended
        session.interrupt()
        with pytest.raises(hutch.SessionEndedError):
            session.list_files()


def test_closing_a_session_wakes_its_caller(client):
    with client.session() as session, sleeping(session) as snippet:
        session.close()
        assert isinstance(snippet.exception(PATIENCE_S), hutch.SessionEndedError)


def test_closing_the_client_ends_its_runs_and_sessions(client):
    started = threading.Event()
    session, job = client.session(), client.submit(SLEEPER, on_output=lambda *_: started.set())
    assert started.wait(PATIENCE_S)
    client.close()
    for use in (job.result, lambda: client.run("1"), client.session):
        with pytest.raises(hutch.SandboxError, match="closed"):
            use()
    with pytest.raises(hutch.SessionEndedError):
        session.run("1")


def test_a_request_that_reached_a_dead_supervisor_is_sent_again(open_local):
    client = open_local()
    with ThreadPoolExecutor(3) as pool:  # leaves several idle connections
        assert all(result.ok for result in pool.map(client.run, ["import time; time.sleep(0.05)"] * 3))

    def in_a_session(code):
        with client.session() as session:
            return session.run(code)

    for run in (client.run, in_a_session):
        supervisor = client._supervisor.pid
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda pid=supervisor: not is_alive(pid))
        assert (run("print(1)").stdout, client._supervisor.pid != supervisor) == ("1\n", True)
