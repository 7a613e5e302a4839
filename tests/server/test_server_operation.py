"""The queue, shutting down, faults, and what the operator sees."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from server.serving import ALICE, BOB, PATIENCE_S, until

CLOCK = "import time; print(time.monotonic())"


def test_overload_queues_up_to_a_tenants_share(serve):
    server = serve("--concurrency=1", "--queue=4")
    running = server.occupy()
    waiting = [server.stream("print(1)") for _ in range(2)]
    refused = server.post("/v1/run", {"code": ""})
    assert (refused.problem, refused.headers["Retry-After"]) == ((429, "overloaded"), "1")
    waiting.append(server.stream("print(1)", key=BOB))
    running.close()
    assert [stream.wait_for("result")["stdout"] for stream in waiting] == ["1\n"] * 3


def test_waiting_is_not_run_time(serve):
    server = serve("--concurrency=1")
    running, waiting = server.occupy(), server.stream("", timeout=2)
    time.sleep(2.1)
    running.close()
    assert waiting.wait_for("result")["status"] == "ok"
    assert server.logged("request")[-1]["queue_ms"] > 2000


def test_a_flood_does_not_hold_up_another_tenant(serve):
    server = serve("--concurrency=1")
    server.run("", key=BOB)
    running = server.occupy()
    streams = [server.stream(CLOCK) for _ in range(5)] + [server.stream(CLOCK, key=BOB) for _ in range(2)]
    running.close()
    starts = [float(stream.wait_for("result")["stdout"]) for stream in streams]
    assert sorted(range(7), key=starts.__getitem__) == [5, 0, 6, 1, 2, 3, 4]


def test_a_slot_is_kept_a_moment_for_the_tenant_that_gave_it_up(serve):
    server = serve("--concurrency=2")
    server.occupy()
    given_up = float(server.run(CLOCK, key=BOB)["stdout"])
    taken = float(server.run(CLOCK)["stdout"])
    assert taken - given_up >= 0.25


def test_a_queued_run_can_be_cancelled_or_left(serve):
    server = serve("--concurrency=1")
    session = server.session()
    running = server.occupy()
    cancelled, left = server.stream("print(1)"), server.stream("x = 1", path=f"{session}/run")
    server.post(f"/v1/runs/{cancelled.id}/cancel")
    result = cancelled.wait_for("result")
    assert (result["status"], result["stdout"]) == ("cancelled", "")
    left.close()
    until(lambda: server.metric("queued") == 0)
    assert server.get(f"{session}/files").status == 200
    running.close()
    assert server.run("'x' in dir()", path=f"{session}/run")["value"] is False


def test_a_run_that_waits_for_a_tool_gives_up_its_slot(serve):
    server = serve("--concurrency=1")
    stream = server.stream("print(ask())", tools=["ask"])
    stream.wait_for("tool_call")
    server.post(f"/v1/runs/{stream.id}/tool-reply", {"value": server.run("print(7, end='')")["stdout"]})
    assert stream.wait_for("result")["stdout"] == "7\n"


def test_many_clients_each_get_their_own_answer(server):
    def ask(number):
        return server.run(f"print({number})", key=(ALICE, BOB)[number % 2])["stdout"]

    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(ask, range(256))) == [f"{number}\n" for number in range(256)]


def test_each_tenant_has_its_own_template(server):
    def seed(key):
        return server.run("print(hash('hutch'))", key=key)["stdout"]

    assert seed(ALICE) == seed(ALICE) != seed(BOB)


def test_sigterm_finishes_the_work_in_progress(serve):
    server = serve()
    stream = server.stream("print(ask())", tools=["ask"])
    stream.wait_for("tool_call")
    supervisors = server.supervisors()
    server.process.send_signal(signal.SIGTERM)
    until(lambda: server.get("/healthz").status == 503)
    refused = server.post("/v1/run", {"code": ""})
    assert (refused.problem, refused.headers["Retry-After"]) == ((503, "draining"), "1")
    server.post(f"/v1/runs/{stream.id}/tool-reply", {"value": 5})
    assert stream.wait_for("result")["stdout"] == "5\n"
    assert server.process.wait(PATIENCE_S) == 0
    assert supervisors and not any(Path(f"/proc/{pid}").exists() for pid in supervisors)


@pytest.mark.parametrize(("drain", "signals"), [("100ms", 1), ("10m", 2)])
def test_a_run_that_outlasts_the_drain_is_an_error_not_a_verdict(serve, drain, signals):
    server = serve(f"--drain-timeout={drain}")
    stream = server.occupy()
    for _ in range(signals):
        server.process.send_signal(signal.SIGTERM)
        until(lambda: server.logged("draining"))
    assert stream.wait_for("error")["error"]["type"] == "unavailable"
    assert server.process.wait(PATIENCE_S) == 0


def test_a_supervisor_that_dies_is_a_fault_and_is_replaced(serve):
    server = serve()
    session, stream = server.session(), server.occupy()
    [supervisor] = server.supervisors()
    other = server.session(key=BOB)
    os.kill(supervisor, signal.SIGKILL)
    assert stream.wait_for("error")["error"]["type"] == "sandbox"
    assert server.post(f"{session}/run", {"code": ""}).problem == (404, "session_ended")
    assert server.run("1", path=f"{other}/run", key=BOB)["value"] == 1
    assert server.run("print(1)")["stdout"] == "1\n"
    assert server.metric("faults_total") == 1


def test_health_follows_whether_a_guest_can_run(serve, tmp_path):
    needed = tmp_path / "mounted"
    needed.mkdir()
    server = serve(f"--mount={needed}:{needed}")
    assert server.get("/healthz").status == 200
    needed.rmdir()
    os.kill(server.supervisors()[0], signal.SIGKILL)
    until(lambda: server.logged("unhealthy"))
    assert (server.get("/healthz").status, server.metric("healthy")) == (503, 0)
    assert server.post("/v1/run", {"code": ""}).problem == (503, "unavailable")
    needed.mkdir()
    until(lambda: server.get("/healthz").status == 200)


def test_metrics_count_and_logs_keep_no_secret(serve):
    server = serve()
    server.run("print('SECRET'); raise ValueError('SECRET')")
    session = server.session()
    server.request("PUT", f"{session}/files/SECRET?SECRET", b"SECRET")
    server.post("/v1/run", {"SECRET": 1})
    server.request("SECRET", "/SECRET", key="SECRET")
    assert server.metric("runs_total", status="error") == server.metric("run_seconds_count") == 1
    assert server.metric("http_responses_total", code="400") == 1
    first = server.logged("request")[0]
    assert (first["tenant"], first["route"], first["status"], first["result"]) == (
        "alice",
        "/v1/run",
        200,
        "error",
    )
    log = server.log_path.read_text()
    assert not any(secret in log for secret in ("SECRET", ALICE, session.rpartition("/")[2]))


@pytest.mark.parametrize("abstract", [False, True])
def test_it_tells_systemd_when_it_is_ready_and_stopping(serve, tmp_path_factory, abstract):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("" if abstract else str(tmp_path_factory.mktemp("manager") / "notify"))
        manager.settimeout(PATIENCE_S)
        name = manager.getsockname()
        server = serve(env={"NOTIFY_SOCKET": "@" + name[1:].decode() if abstract else name})
        assert manager.recv(100) == b"READY=1"
        server.process.send_signal(signal.SIGTERM)
        assert manager.recv(100) == b"STOPPING=1"
        server.process.wait(PATIENCE_S)
