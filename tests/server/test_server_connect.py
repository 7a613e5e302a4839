"""`hutch.connect` behaves as a local Sandbox does."""

import dataclasses
import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch
from server.serving import ALICE, PATIENCE_S, SLEEPER, until


@pytest.fixture(scope="module")
def box(server):
    with hutch.connect(server.url, ALICE) as remote:
        yield remote


def test_a_result_is_the_same_as_a_local_one(box):
    code = (
        "import os, sys\n"
        "sys.stdout.buffer.write(sys.stdin.buffer.read() + open('d/in', 'rb').read())\n"
        "open('out', 'wb').write(os.environb[b'V'] + sys.argv[1].encode()); open('left', 'w')\n"
        "raise ValueError('é')"
    )
    options = {"stdin": b"\xff", "files": {"./d/in": b"\0"}, "args": ["é"], "env": {"V": "a=b"}}
    with hutch.Sandbox() as local:
        here, there = (each.run(code, collect=["out"], timeout="1m", **options) for each in (local, box))
    assert dataclasses.replace(there, usage=here.usage) == here
    assert (there.stdout_bytes, there.files, box.info) == (b"\xff\0", {"out": "a=bé".encode()}, here.sandbox)


def test_values_cross_without_loss(box):
    values = [7**9000, 2**64, b"\xff", -math.inf, {1: "a"}, {"$bytes": "x"}, "\ud800", 0.1]
    assert box.call("def f(*a, **k): return a, k", "f", values, {"k": b""}).value == [values, {"k": b""}]


def test_a_submitted_run_streams_and_can_be_cancelled(box):
    started = threading.Event()
    job = box.submit(SLEEPER, on_output=lambda stream, text: started.set())
    assert started.wait(PATIENCE_S)
    job.cancel()
    assert job.result(PATIENCE_S).status == "cancelled" and job.result().stdout.startswith("started")
    early = box.submit(SLEEPER)
    early.cancel()
    assert early.result(PATIENCE_S).status == "cancelled"


def test_a_session_has_tools_and_files(box):
    tools = {
        "double": lambda data: data * 2,
        "nested": lambda: box.run("print(1)").stdout,
        "bad": {}.__getitem__,
    }
    with box.session(tools=tools, files={"a": "1"}) as session:
        assert session.run("double(b'x'), nested()").value == [b"xx", "1\n"]
        assert "absent" in session.run("bad('absent')").error.message
        session.write_file("b/é ?.bin", b"\xff")
        assert (session.list_files(), session.read_file("b/é ?.bin")) == (["a", "b/é ?.bin"], b"\xff")
        with pytest.raises(FileNotFoundError):
            session.read_file("absent")
        result = session.run(SLEEPER, on_output=lambda stream, text: "\n" in text and session.interrupt())
        assert result.error.type == "KeyboardInterrupt"
    with pytest.raises(hutch.SessionEndedError):
        session.run("1")


def test_map_keeps_order(box):
    results = box.map({"code": "print(input())", "stdin": str(n)} for n in range(10))
    assert [int(result.stdout) for result in results] == list(range(10))


def test_threads_share_it(box):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: int(box.run(f"print({n})").stdout), range(40))) == list(range(40))


def test_closing_ends_its_runs_and_sessions(serve):
    server = serve()
    remote = hutch.connect(server.url, ALICE)
    session, job = remote.session(), remote.submit(SLEEPER)
    until(lambda: server.metric("running") == 1)
    remote.close()
    until(lambda: server.metric("running") == server.metric("sessions") == 0)
    for use in (job.result, lambda: session.run("1"), lambda: remote.run("1")):
        with pytest.raises(hutch.HutchError):
            use()


def test_a_handler_that_raises_cancels_the_run(server, box):
    with pytest.raises(BrokenPipeError):
        box.run(SLEEPER, on_output=lambda stream, text: (_ for _ in ()).throw(BrokenPipeError))
    until(lambda: server.metric("running") == 0)


def test_it_waits_for_room_as_long_as_its_patience(serve):
    server = serve("--concurrency=1", "--queue=1")
    running, _queued = server.occupy(), server.stream("")
    with (
        hutch.connect(server.url, ALICE, patience=0) as hasty,
        pytest.raises(hutch.SandboxError, match="queue"),
    ):
        hasty.run("")
    with hutch.connect(server.url, ALICE) as patient:
        job = patient.submit("print(1)")
        until(lambda: server.metric("http_responses_total", code="429") >= 2)
        running.close()
        assert job.result(PATIENCE_S).stdout == "1\n"


def test_errors_are_the_usual_classes(server, box, monkeypatch):
    for options, cause in [
        ({"memory": "1g"}, "ceiling"),
        ({"image": "x"}, "image"),
        ({"stdin": "x" * 2**23}, "8m"),
    ]:
        with pytest.raises(hutch.OptionError, match=cause):
            box.run("", **options)
    for url, key, cause in [
        (server.url, "wrong", "key"),
        ("127.0.0.1:1", ALICE, "url"),
        (server.url, "a\nb", "key"),
    ]:
        with pytest.raises(hutch.OptionError, match=cause):
            hutch.connect(url, key)
    with socket.socket() as unused, pytest.raises(hutch.SandboxError, match="refused"):
        unused.bind(("127.0.0.1", 0))
        hutch.connect(f"http://127.0.0.1:{unused.getsockname()[1]}", ALICE)
    monkeypatch.setenv("HUTCH_API_KEY", ALICE)
    with hutch.connect(server.url + "/") as remote:
        assert remote.run("").ok
