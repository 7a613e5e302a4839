"""The blocking and async clients, local and remote, behave alike."""

import asyncio
import contextlib
import dataclasses
import math
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch
from clients.driving import PATIENCE_S, undriven
from server.serving import MEMORY_HOG, SLEEPER
from support import host, wait_until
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
    expected_text, found_text = (repr(dataclasses.replace(each, usage=None)) for each in (expected, found))
    assert host.with_usual_paths(found_text) == host.with_usual_paths(expected_text)
    varying = ["usage"] if host.has_namespaces() else ["usage", "stderr_bytes", "error"]
    assert dataclasses.replace(found, **{name: getattr(expected, name) for name in varying}) == expected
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
        for path in (".", "a\0", ""):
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


def test_a_verdict_has_the_size_of_its_limit(client):
    assert client.run("print('x' * 5000)", output="1k").limit_values == {"output": "1k"}


def test_a_command_runs_in_a_sandbox_of_its_own(client):
    options = {"files": {"d/in": b"\xff"}, "stdin": b"\0", "env": {"V": "é"}, "cwd": "d"}
    result = client.exec("cat in - > ../out; echo $V >&2; exit 3", **options)
    assert (result.exit_code, result.stderr, result.files) == (3, "é\n", {"out": b"\xff\0"})
    assert client.exec(["printf", "%s|", "a b", ""]).stdout == "a b||"
    with pytest.raises(hutch.OptionError, match="one command"):
        client.exec([])


def test_commands_share_a_session_s_files_and_have_their_own_limits(client):
    seen = []
    with client.session() as session:
        session.run("kept = open('a', 'w').write('1')")
        result = session.exec(["cat", "a", "-"], stdin=b"\xff", on_output=lambda _, text: seen.append(text))
        assert (result.stdout_bytes, "".join(seen)) == (b"1\xff", "1\ufffd")
        stopped = session.exec("sleep 100", timeout=0.05)
        assert (stopped.status, stopped.session_ended) == ("timeout", False)
        with pytest.raises(FileNotFoundError):
            session.exec("true", cwd="absent")
        assert session.run("kept").value == 1


def test_commands_run_together_and_beside_a_snippet(client):
    with client.session() as session, ThreadPoolExecutor(3) as pool:
        session.exec("mkfifo a b c")
        with sleeping(session):
            readers = [pool.submit(session.exec, ["cat", name]) for name in "abc"]
            assert session.exec("for n in c b a; do echo $n > $n; done").ok
            assert [reader.result(PATIENCE_S).stdout for reader in readers] == ["a\n", "b\n", "c\n"]
            session.interrupt()


def test_a_handler_that_raises_ends_only_its_command(client):
    def fail(stream, text):
        raise BrokenPipeError

    with client.session() as session:
        with pytest.raises(BrokenPipeError):
            session.exec("echo $$ > pid; echo started; exec sleep 100", on_output=fail)
        wait_until(lambda: not session.exec("kill -0 $(cat pid)").ok)
        assert session.exec("test -s pid").ok


def test_a_background_process_is_written_to_read_and_killed(client):
    with client.session() as session:
        cat, sleeper = session.start(["cat"]), session.start("sleep 100")
        assert [each.pid for each in session.processes()] == [cat.pid, sleeper.pid]
        cat.write(b"\xff\0")
        assert (cat.read_bytes(PATIENCE_S), cat.read(), cat.poll()) == ((b"\xff\0", b""), "", None)
        cat.close_stdin()
        with pytest.raises(TimeoutError):
            sleeper.wait(0.01)
        sleeper.kill()
        assert (cat.wait(PATIENCE_S), sleeper.wait(), session.processes()) == (0, -9, [])


ECHO = """
import socket
with socket.create_server(("127.0.0.1", 0)) as listener:
    print(listener.getsockname()[1], end="", flush=True)
    with listener.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read()[::-1])
"""


@pytest.mark.needs_namespaces
def test_a_forwarded_port_carries_bytes_both_ways(client):
    data = os.urandom(600_000)
    with client.session() as session:
        port = int(session.start(["python", "-c", ECHO]).read(PATIENCE_S))
        with session.forward(port) as address, socket.create_connection(address, PATIENCE_S) as peer:
            peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)
            with peer.makefile("rb") as answer:
                assert answer.read() == data[::-1]


def test_each_file_operation(client):
    with client.session() as session:
        top = session.run("import tempfile; tempfile.mkdtemp()").value
        name = "é &?#%+.bin"
        session.make_dir(f"{top}/a b+&/c")
        session.write_file(f"{top}/{name}", b"\xff\0")
        session.write_file(f"{top}/{name}", b"abc", append=True)
        assert session.read_file(f"{top}/{name}", offset=1, size=2) == b"\0a"
        session.rename(f"{top}/{name}", moved := f"{top}/a b+&/{name}")
        assert (session.stat(moved).size, session.list_files(top)) == (5, [f"a b+&/{name}"])
        found = [(each.name, each.kind) for each in session.list_dir(f"{top}/a b+&")]
        assert found == [("c", "folder"), (name, "file")]
        session.exec(["ln", "-s", "a b+&/c", f"{top}/link"], keep_running=True)
        assert session.real_path(f"{top}/link/../absent") == f"{top}/a b+&/absent"
        assert session.real_path() == session.exec("pwd -P").stdout.strip()
        session.remove(f"{top}/link")
        session.remove(moved)
        session.remove(f"{top}/a b+&", recursive=True)
        assert session.list_dir(top) == []


def test_file_errors_are_the_usual_ones(client):
    with client.session(files={"d/f": "1"}) as session:
        session.exec("chmod 0 d/f")
        for error, method, path in [
            (FileNotFoundError, session.stat, "absent"),
            (FileExistsError, session.make_dir, "d/f"),
            (IsADirectoryError, session.read_file, "d"),
            (NotADirectoryError, session.list_dir, "d/f"),
            (NotADirectoryError, lambda path: session.write_file(path, ""), "d/f/inside"),
            (PermissionError, lambda path: session.write_file(path, "", append=True), "d/f"),
        ]:
            with pytest.raises(error) as raised:
                method(path)
            assert isinstance(raised.value, hutch.OptionError)
        assert session.stat("d/f").mode == 0


def test_a_large_file_goes_up_and_down_in_parts(client, tmp_path):
    (tmp_path / "up").write_bytes(data := os.urandom(5 << 20))
    with client.session() as session:
        session.upload(tmp_path / "up", "big")
        session.download("big", tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == data


def test_files_outlast_a_limit_until_the_session_is_closed(client):
    with client.session(files={"a": "1"}, memory="64m") as session:
        assert session.run(MEMORY_HOG).session_ended
        for use in (lambda: session.run("1"), lambda: session.exec("true")):
            with pytest.raises(hutch.SessionEndedError, match="can still be read"):
                use()
        assert (session.list_files(), session.read_file("a")) == (["a"], b"1")
