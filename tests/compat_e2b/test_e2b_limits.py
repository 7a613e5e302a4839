"""Ceilings, caps, templates and failures on the E2B routes."""

import base64
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from compat_e2b.sandboxes import KEYS, Sandbox, create, envelope
from server.serving import HUTCH, MEMORY_HOG, SLEEPER, environment, read_reply, until
from support.processes import checkpoint_bytes, descendants

pytestmark = pytest.mark.slow


def metric(server, name):
    return float(server.get("/metrics", key=KEYS[0]).body.decode().split(f"\nhutch_{name} ")[1].split()[0])


def stat_fields(pid):
    """From the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def test_the_operators_limits_apply(serve):
    server = serve("--timeout=3s", "--memory=96m", "--max-sessions=2")
    box, other = Sandbox(server), Sandbox(server)
    assert (create(server).status, create(server, KEYS[1]).status) == (429, 201)
    error = box.execute("import time; x = 1; time.sleep(60)")["error"]
    assert (error["name"], "timeout is 3s" in error["value"]) == ("TimeoutError", True)
    assert box.execute("x")["result"]["text"] == "1"
    error = box.execute(MEMORY_HOG)["error"]
    assert (error["name"], "The sandbox has ended" in error["value"]) == ("MemoryError", True)
    assert (box.request("GET", "/health").status, box.control("GET").status) == (502, 404)
    assert (create(server).status, other.request("GET", "/health").status) == (201, 204)


def test_an_idle_sandbox_expires(serve):
    server = serve("--idle-timeout=200ms")
    box = Sandbox(server)
    until(lambda: box.control("GET").status == 404)
    assert server.get("/v2/sandboxes", key=KEYS[0]).json == []


def test_commands_are_capped_and_can_still_be_killed(serve):
    server = serve("--max-connections=32")
    box = Sandbox(server)
    pids = [next(box.start("sleep 100"))["event"]["start"]["pid"] for _ in range(2)]
    assert next(box.start("true"))["error"]["code"] == "resource_exhausted"
    assert "start" in next(Sandbox(server, KEYS[1]).start("true"))["event"]
    kill = {"process": {"pid": pids[0]}, "signal": "SIGNAL_SIGKILL"}
    assert box.request("POST", "/process.Process/SendSignal", kill).status == 200
    until(lambda: "event" in next(box.start("true")))
    box.control("DELETE")
    until(lambda: metric(server, "operations") == 0)


def test_a_slow_client_holds_its_command_up_and_loses_nothing(serve):
    server = serve("--max-body=1m")
    box, size = Sandbox(server), 80 << 20  # five times what a key's answers may hold
    stream = box.start(f"head -c {size} /dev/zero; touch done")
    next(stream)
    until(lambda: metric(server, "operations") == 0)
    assert (box.execute("1")["result"]["text"], box.request("GET", "/files?path=done").status) == ("1", 404)
    events = (message["event"] for message in stream if message)
    assert sum(len(base64.b64decode(each["data"]["stdout"])) for each in events if "data" in each) == size
    assert server.peak_memory_bytes() < size / 2


def test_many_clients_that_read_nothing_cannot_fill_the_server(serve):
    server = serve("--max-body=1m")
    box = Sandbox(server)
    command = box.start(f"read line; head -c {20 << 20} /dev/zero")
    selector = {"process": {"pid": next(command)["event"]["start"]["pid"]}}
    for _ in range(200):
        next(box.stream("/process.Process/Connect", selector))
    box.request("POST", "/process.Process/SendInput", {**selector, "input": {"stdin": "Cg=="}})
    until(lambda: '"status":499' in server.log_path.read_text())
    assert "start" in next(Sandbox(server, KEYS[1]).start("true"))["event"]
    assert server.peak_memory_bytes() < 128 << 20


def send_and_leave(box, path, body):
    """False if the server refused the request, which it does for lack of memory."""
    with contextlib.closing(box.send("POST", path, body)) as connection:
        connection.sock.shutdown(socket.SHUT_WR)
        return b" 429 " not in connection.sock.recv(100)


def test_input_counts_as_held_after_its_client_has_left(serve):
    box = Sandbox(serve("--max-body=1m"))
    pid = next(box.start("sleep 100"))["event"]["start"]["pid"]
    body = {"process": {"pid": pid}, "input": {"stdin": "AAAA" * 250_000}}
    taken = [send_and_leave(box, "/process.Process/SendInput", body) for _ in range(30)]
    assert (taken[0], taken[-1]) == (True, False)
    box.control("DELETE")
    other = Sandbox(box.server)
    until(lambda: other.request("POST", "/files?path=a", bytes(1_000_000)).status == 200)


def test_a_waiting_command_counts_as_held_after_its_client_has_left(serve):
    server = serve("--max-body=1m", "--concurrency=1")
    box, other = Sandbox(server, autoResume={"enabled": True}), Sandbox(server)
    box.control("POST", "/pause")
    with contextlib.closing(other.send("POST", "/execute", {"code": SLEEPER})):
        until(lambda: metric(server, "running") == 1)  # so the other cannot resume
        body = envelope({"process": {"cmd": "true", "args": ["a" * 1_000_000]}})
        taken = [send_and_leave(box, "/process.Process/Start", body) for _ in range(30)]
        assert (taken[0], taken[-1]) == (True, False)
        box.control("DELETE")
    assert other.request("POST", "/files?path=a", bytes(1_000_000)).status == 200


def test_listings_that_end_together_cannot_fill_the_server(serve):
    server = serve("--max-body=1m")
    box, folder = Sandbox(server), "/tmp" + f"/{chr(1) * 250}" * 15  # each entry's path takes 22 KB as JSON
    box.execute(f"import os, time; os.makedirs({folder!r})")
    box.execute(f"for n in range(300): os.mkdir({folder!r} + f'/{{n}}')")
    with contextlib.ExitStack() as stack:
        gate = box.send("POST", "/execute", {"code": "while not os.path.exists('go'): time.sleep(0.01)"})
        stack.callback(gate.close)
        until(lambda: metric(server, "running") == 1)
        for _ in range(30):
            stack.callback(box.send("POST", "/filesystem.Filesystem/ListDir", {"path": folder}).close)
        until(lambda: metric(server, "operations") == 30)
        box.request("POST", "/files?path=go", b"")
        until(lambda: metric(server, "operations") == 0)
        assert '"route":"/filesystem.Filesystem/ListDir","status":200' in server.log_path.read_text()
        assert server.peak_memory_bytes() < 100 << 20


def test_no_request_keeps_the_server_from_other_clients_for_long(serve):
    server = serve("--max-sessions=40")
    metadata = ",".join([*['"\\n":""'] * 4000, '"k":"v"'])
    for _ in range(30):
        server.post("/v2/sandboxes", f'{{"templateID":"base","metadata":{{{metadata}}}}}', key=KEYS[0])
    box = Sandbox(server)

    def cpu_seconds():
        return sum(map(int, stat_fields(server.process.pid)[11:13])) / os.sysconf("SC_CLK_TCK")

    # A plain body of the same size gives this machine's speed.
    assert create(server, **{"a" * 15_000_000: 1}).status == 201
    before = cpu_seconds()
    assert len(server.get("/v2/sandboxes?metadata=" + quote("&".join(["k=v"] * 250)), key=KEYS[0]).json) == 30
    path = "a" * 1_000_000 + "/b/.." * 200_000 + "/../.."
    assert box.request("POST", "/filesystem.Filesystem/Stat", {"path": path}).json["entry"]["path"] == "/home"
    assert create(server, **{"\n" + "a" * 15_000_000: 1}).status == 201
    assert cpu_seconds() - before < 1 + 3 * before


def test_clients_that_leave_take_their_watchers_with_them(server):
    box = Sandbox(server)
    for _ in range(70):  # a session may have 64
        stream = box.stream("/filesystem.Filesystem/WatchDir", {"path": "."})
        assert next(stream) == {"start": {}}
        stream.close()
    timed = box.stream("/filesystem.Filesystem/WatchDir", {"path": "."}, **{"Connect-Timeout-Ms": "100"})
    assert [*timed][-1]["error"]["code"] == "deadline_exceeded"
    until(lambda: metric(server, "operations") == 0)


def test_a_guests_display_cannot_forge_an_event(server):
    code = """
class Forged:
    def _repr_mimebundle_(self, **_): return {
        "type": "error", "text/plain": '"}\\n{"type":"error"}', "is_main_result": "x"
    }
display(Forged())"""
    events = Sandbox(server).execute(code)
    assert ("error" in events, events["result"]["is_main_result"]) == (False, False)
    assert events["result"]["extra"] == {"type": "error", "is_main_result": "x"}


def test_a_supervisors_death_ends_its_sandboxes_and_no_more(serve):
    server = serve()
    own = set(server.supervisors())
    box = Sandbox(server)
    [supervisor] = set(server.supervisors()) - own
    theirs, stream = Sandbox(server, KEYS[1]), box.start("sleep 100")
    next(stream)
    os.kill(supervisor, signal.SIGKILL)
    assert next(stream)["error"]["code"] == "unavailable"
    assert [each.control("GET").status for each in (box, theirs)] == [404, 200]
    assert Sandbox(server).execute("1")["result"]["text"] == "1"


def test_a_command_finishes_while_the_server_drains(serve):
    server = serve()
    box = Sandbox(server)
    stream = box.start("read line; echo $line")
    pid = next(stream)["event"]["start"]["pid"]
    server.process.send_signal(signal.SIGTERM)
    until(lambda: create(server).status == 503)
    box.request("POST", "/process.Process/SendInput", {"process": {"pid": pid}, "input": {"stdin": "aGkK"}})
    events = [message["event"] for message in stream if message]
    assert (events[0]["data"], events[-1]["end"]["exitCode"]) == ({"stdout": "aGkK"}, 0)
    assert server.process.wait(60) == 0


def test_a_pause_frees_the_session_and_a_resume_needs_one(serve):
    server = serve("--max-sessions=1")
    box = Sandbox(server)
    box.execute("x = 1")
    assert [*box.start("true")][-1] == {}
    watch = box.stream("/filesystem.Filesystem/WatchDir", {"path": "."})
    next(watch)
    assert [box.control("POST", "/pause").status for _ in range(2)] == [204, 409]
    assert next(watch)["error"]["code"] == "unavailable"
    other = Sandbox(server)
    assert (box.control("POST", "/connect").status, box.control("GET").json["state"]) == (429, "paused")
    assert [other.control("POST", "/snapshots").status for _ in range(8)] == [201] * 7 + [400]
    assert "--max-sessions" in other.control("POST", "/fork", {"count": 2}).json[1]["error"]["message"]
    other.control("DELETE")
    assert (box.control("POST", "/connect").status, box.execute("x")["result"]["text"]) == (200, "1")


def test_a_pause_with_no_checkpoint_stops_the_commands(serve):
    server = serve()
    box = Sandbox(server)
    next(box.start("exec sleep 100"))

    def states():
        found = (Path(f"/proc/{pid}/stat").read_text().split() for pid in descendants(server.process.pid))
        with contextlib.suppress(OSError):  # another process has just ended
            return [fields[2] for fields in found if fields[1] == "(sleep)"]

    for tail, wanted in [("/pause", "T"), ("/connect", "S")]:
        assert box.control("POST", tail).status < 300
        until(lambda: states() == [wanted])  # noqa: B023 - it is called at once


def test_no_checkpoint_is_left_behind(serve):
    server = serve()
    own = set(server.supervisors())
    box = Sandbox(server)
    [supervisor] = set(server.supervisors()) - own
    snapshot = box.control("POST", "/snapshots").json["snapshotID"]
    fork = box.control("POST", "/fork").json[0]["sandbox"]["sandboxID"]
    assert [box.control("POST", tail).status for tail in ("/pause", "/connect", "/pause")] == [204, 200, 204]
    assert checkpoint_bytes(supervisor) > 0
    for path in (f"/templates/{snapshot}", f"/sandboxes/{fork}", f"/sandboxes/{box.id}"):
        assert server.request("DELETE", path, key=KEYS[0]).status == 204
    until(lambda: checkpoint_bytes(supervisor) == 0)


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        until(lambda: stat_fields(pid)[0] == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_kill_that_overtakes_a_pause_leaves_no_checkpoint(serve):
    server = serve()
    own = set(server.supervisors())
    box = Sandbox(server)
    [supervisor] = set(server.supervisors()) - own
    with server.socket() as killer, contextlib.ExitStack() as later:
        with stopped(supervisor):
            pause = server.send("POST", f"/sandboxes/{box.id}/pause", key=KEYS[0])
            until(lambda: metric(server, "running") == 1)
            later.enter_context(stopped(server.process.pid))
            killer.sendall(f"DELETE /sandboxes/{box.id} HTTP/1.1\r\nX-Api-Key: {KEYS[0]}\r\n\r\n".encode())
        until(lambda: checkpoint_bytes(supervisor) > 0)
        time.sleep(0.3)  # the test passes either way, but tells more once the save has ended
        later.close()
        assert read_reply(killer).status == 204
    pause.close()
    until(lambda: checkpoint_bytes(supervisor) == 0)


def test_a_template_is_an_image(serve, tmp_path):
    env = {"HUTCH_HOME": environment(tmp_path)["HUTCH_HOME"]}
    subprocess.run(
        [HUTCH, "image", "build", "tables", "tabulate"],
        env=environment(tmp_path),
        check=True,
        capture_output=True,
    )
    server = serve("--template=tables", "--template=absent", env=env)
    box = Sandbox(server, templateID="tables")
    assert ("error" in box.execute("import tabulate"), box.control("GET").json["templateID"]) == (
        False,
        "tables",
    )
    assert Sandbox(server).execute("import tabulate")["error"]["name"] == "ModuleNotFoundError"
    assert 'none called \\"absent' in json.dumps(create(server, templateID="absent").json)
    assert box.execute("1")["result"]["text"] == "1"


@pytest.mark.parametrize("isolation", ["landlock", "gvisor"])
def test_other_isolations(serve, isolation):
    box = Sandbox(serve(f"--isolation={isolation}"))
    assert box.request("POST", "/files?path=a", b"note").status == 200
    assert base64.b64decode([*box.start("cat a")][1]["event"]["data"]["stdout"]) == b"note"
    box.execute("x = 1")
    assert [box.control("POST", tail).status for tail in ("/snapshots", "/pause", "/connect")] == [
        409,
        204,
        200,
    ]
    assert box.execute("x")["result"]["text"] == "1"
