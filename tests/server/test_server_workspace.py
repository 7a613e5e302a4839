"""Commands, background processes, ports and file operations."""

import base64
import contextlib
import signal

import pytest

from hutch import _wire
from server.serving import BOB, MEMORY_HOG, until
from workspace.test_hostile_service import DONE, FAKE_SERVICE

WAITER = "echo $$ > pid; echo started; exec sleep 100"


@pytest.fixture
def session(server):
    path = server.session(files={"a": "0123"})
    yield path
    server.request("DELETE", path)


def run(server, session, command, **fields):
    reply = server.post(f"{session}/exec", {"command": command, **fields})
    assert reply.status == 200, reply.body
    return reply.json


def waiting(server, session, **how):
    stream = server.command(session, WAITER, **how)
    stream.wait_for("stdout")
    return stream


def test_a_command_is_text_or_a_list(server):
    result = server.post("/v1/exec", {"command": "cat - a", "stdin": "1", "files": {"a": "2"}}).json
    assert result["stdout"] == "12"
    assert server.post("/v1/exec", {"command": ["echo", "$HOME"]}).json["stdout"] == "$HOME\n"
    for wrong in ({}, {"command": []}, {"command": 1}, {"command": "true", "code": ""}):
        assert server.post("/v1/exec", wrong).problem == (400, "option")


@pytest.mark.parametrize(
    ("tail", "fields", "cause"),
    [
        ("exec", {"timeout": "1h"}, "ceiling"),
        ("exec", {"output": "900m"}, "ceiling"),
        ("processes", {"output": "900m"}, "ceiling"),
        ("exec", {"memory": "64m"}, "on the session"),
        ("exec", {"session": "other"}, "no field"),
        ("exec", {"operation": "start"}, "no field"),
        ("processes", {"stream": True}, "no field"),
    ],
)
def test_a_command_cannot_pass_a_ceiling_or_set_other_fields(server, session, tail, fields, cause):
    reply = server.post(f"{session}/{tail}", {"command": "true", **fields})
    assert reply.problem == (400, "option") and cause in reply.message
    assert server.post(f"{session}/{tail}", {"command": "true"}).status in (200, 201)


def test_a_cancel_or_a_client_that_leaves_ends_only_the_command(server, session):
    server.run("kept = 1", path=f"{session}/run")
    cancelled = waiting(server, session)
    assert server.post(f"/v1/runs/{cancelled.id}/cancel", key=BOB).problem == (404, "not_found")
    assert server.post(f"/v1/runs/{cancelled.id}/cancel").status == 204
    result = cancelled.wait_for("result")
    assert (result["status"], result["session_ended"]) == ("cancelled", False)
    left = waiting(server, session)
    assert run(server, session, "kill -0 $(cat pid)")["status"] == "ok"
    left.close()
    until(lambda: run(server, session, "kill -0 $(cat pid)")["status"] == "error")
    assert server.run("kept", path=f"{session}/run")["value"] == 1


def test_closing_a_session_ends_its_commands(server, session):
    command = waiting(server, session)
    assert server.request("DELETE", session).status == 204
    result = command.wait_for("result")
    assert (result["status"], result["session_ended"]) == ("cancelled", True)


def test_only_files_wait_for_a_snippet(server, session):
    run(server, session, "true")
    server.occupy(path=f"{session}/run")
    assert run(server, session, "cat a")["stdout"] == "0123"
    assert server.get(f"{session}/processes").json == {"processes": []}
    assert server.get(f"{session}/files/a").problem == (409, "conflict")


def test_a_background_process(server, session):
    started = server.post(f"{session}/processes", {"command": "cat; exit 3"})
    process = f"{session}/processes/{started.json['pid']}"
    assert (started.status, server.get(f"{session}/processes").json) == (201, {"processes": [started.json]})
    assert server.post(f"{process}/write", {"data_base64": "/w=="}).status == 204
    assert server.post(f"{process}/read", {"wait": 60}).json["stdout_base64"] == "/w=="
    assert server.post(f"{process}/read").json == {"process": started.json, "stdout": "", "stderr": ""}
    assert server.post(f"{process}/signal", {"signal": 0}).json["running"]
    assert server.post(f"{process}/write", {"data": "é", "end": True}).status == 204
    assert server.get(f"{process}?wait=1m").json["exit_code"] == 3
    assert server.post(f"{process}/read").json["stdout"] == "é"
    assert server.get(f"{session}/processes/99999").problem == (404, "no_such_process")
    for wrong in (f"{session}/processes/x", f"{process}?wait=2m", f"{process}?pid=1"):
        assert server.get(wrong).problem == (400, "option")


@pytest.mark.needs_namespaces
def test_a_connection_to_a_port(server, session):
    assert server.post(f"{session}/connections", {"port": 8000}).problem == (409, "connection_refused")
    server.run("import socket; s = socket.create_server(('127.0.0.1', 8000))", path=f"{session}/run")
    number = server.post(f"{session}/connections", {"port": 8000}).json["connection"]
    connection = f"{session}/connections/{number}"
    assert server.post(f"{connection}/write", {"data": "hi"}).status == 204
    server.run("c = s.accept()[0]; c.send(c.recv(9) + b'\\xff')", path=f"{session}/run")
    answer = server.post(f"{connection}/read", {"wait": 60}).json
    assert (base64.b64decode(answer["data_base64"]), answer["ended"]) == (b"hi\xff", False)
    server.run("c.close()", path=f"{session}/run")
    assert server.post(f"{connection}/read", {"wait": 60}).json == {"data_base64": "", "ended": True}
    assert server.request("DELETE", connection).status == 204
    assert server.post(f"{connection}/read").problem == (400, "option")


def test_ranges_appends_and_absolute_paths(server, session):
    top = server.run("import os; os.getcwd()", path=f"{session}/run")["value"]
    assert server.request("PATCH", f"{session}/files/{top}/a", b"\xff").status == 204
    assert server.get(f"{session}/files/a?offset=3&size=9&unknown=ignored").body == b"3\xff"
    assert server.get(f"{session}/stat?path={top}/a").json["size"] == 5
    for query in ("offset=-1", "size=1&size=2", f"size={400 << 20}", "offset=1%002"):
        assert server.get(f"{session}/files/a?{query}").problem == (400, "option")


def test_a_reason_narrows_the_type_that_a_file_error_always_had(server, session):
    assert server.request("PUT", f"{session}/folder?path=d").status == 204
    reply = server.get(f"{session}/files/d")
    assert (reply.problem, reply.json["error"]["reason"]) == ((400, "option"), "is_a_folder")


@pytest.mark.parametrize(
    ("value", "statuses"),
    [
        (b'{"ended":"\\"}"}', [200, 200, 200, 500]),
        (b"[1]", [500, 500, 500, 200]),
        (b'"text"', [500] * 4),
        (b'{},"error":{}', [500] * 4),
    ],
)
def test_a_forged_description_stays_one_json_value(server, session, value, statuses):
    server.run(FAKE_SERVICE.format(w=_wire, frames=[(_wire.VALUE, value), DONE]), path=f"{session}/run")
    replies = [
        server.get(f"{session}/stat?path=a"),
        server.post(f"{session}/processes/1/read"),
        server.post(f"{session}/connections/1/read"),
        server.get(f"{session}/processes"),
    ]
    assert [reply.status for reply in replies] == statuses
    assert all(("error" in reply.json) == (reply.status == 500) for reply in replies)
    assert server.get(f"{session}/files/a?size=1").problem == (500, "sandbox")
    assert server.run("1", path=f"{session}/run")["value"] == 1


def test_another_tenant_reaches_no_operation(server, session):
    pid = server.post(f"{session}/processes", {"command": "cat"}).json["pid"]
    for method, tail, body in [
        ("POST", "exec", {"command": "true"}),
        ("POST", "processes", {"command": "true"}),
        ("GET", "processes", None),
        ("GET", f"processes/{pid}", None),
        ("POST", f"processes/{pid}/read", {}),
        ("POST", f"processes/{pid}/write", {}),
        ("POST", f"processes/{pid}/signal", {"signal": 9}),
        ("POST", "connections", {"port": 0}),
        ("POST", "connections/9/read", {}),
        ("POST", "connections/9/write", {}),
        ("DELETE", "connections/9", None),
        ("PATCH", "files/a", b"x"),
        ("GET", "stat?path=a", None),
        ("PUT", "folder?path=d", None),
        ("GET", "folder?path=d", None),
        ("POST", "rename", {"path": "a", "to": "b"}),
        ("DELETE", "files/b", None),
        ("GET", "changes", None),
    ]:
        assert server.request(method, f"{session}/{tail}", body, key=BOB).problem == (404, "session_ended")
        own = server.request(method, f"{session}/{tail}", body)
        assert own.status == 400 if tail.startswith(("connections", "changes")) else own.status < 300


def test_commands_and_long_polls_leave_room_for_others(serve):
    server = serve("--concurrency=1", "--max-connections=32")  # two of them for each key
    session = server.session()
    process = f"{session}/processes/{server.post(f'{session}/processes', {'command': 'cat'}).json['pid']}"
    waiting(server, session)
    with contextlib.closing(server.send("GET", f"{process}?wait=60")) as poll:
        until(lambda: server.metric("operations") == 2)
        assert server.post(f"{session}/exec", {"command": "true"}).problem == (429, "overloaded")
        assert server.post(f"{process}/read", {"wait": 1}).problem == (429, "overloaded")
        waiting(server, server.session(key=BOB), key=BOB)
        assert server.run("")["status"] == server.run("", key=BOB)["status"] == "ok"
        assert server.post(f"{process}/signal", {"signal": 9}).status == 200
        assert poll.getresponse().status == 200
    assert run(server, session, "true")["status"] == "ok"


def test_the_answers_of_a_key_s_commands_are_bounded_together(serve):
    server = serve("--max-body=1m", "--output=64m")
    session, large = server.session(), "head -c 1000000 /dev/zero"
    hog = {"command": "yes | head -c 20000000; touch done; sleep 100"}
    with contextlib.closing(server.send("POST", f"{session}/exec", hog)):
        until(lambda: run(server, session, "test -e done")["status"] == "ok")
        refusal = server.post(f"{session}/exec", {"command": large})
        assert refusal.problem == (500, "sandbox") and "too much memory" in refusal.message
        assert server.post(f"{server.session(key=BOB)}/exec", {"command": large}, key=BOB).status == 200
    until(lambda: server.post(f"{session}/exec", {"command": large}).status == 200)


def test_a_session_that_ended_at_a_limit_keeps_its_files_and_gives_way(serve):
    server = serve("--max-sessions=2")
    ended, live = server.session(files={"a": "1"}, memory="64m"), server.session()
    assert server.post("/v1/sessions").problem == (429, "overloaded")
    assert server.run(MEMORY_HOG, path=f"{ended}/run")["session_ended"]
    refusal = server.post(f"{ended}/run", {"code": "1"})
    assert (refusal.problem, refusal.json["error"]["reason"]) == ((404, "session_ended"), "only_files_left")
    assert (server.get(f"{ended}/files/a").body, server.metric("sessions")) == (b"1", 1)
    server.session()
    assert server.get(f"{ended}/files/a").problem == (404, "session_ended")
    assert server.post("/v1/sessions").problem == (429, "overloaded")
    assert server.run("1", path=f"{live}/run")["value"] == 1


def test_commands_are_logged_counted_and_drained(serve):
    server = serve()
    session = server.session()
    run(server, session, "exit 1 # secret")
    assert server.metric("runs_total", status="error") == 1
    [line] = [each for each in server.logged("request") if each.get("route") == "/v1/sessions/{id}/exec"]
    assert line["result"] == "error" and "secret" not in server.log_path.read_text()
    command = server.command(session, "echo started; until test -e go; do sleep 0.01; done")
    command.wait_for("stdout")
    server.process.send_signal(signal.SIGTERM)
    until(lambda: server.logged("draining"))
    for tail in ("exec", "processes"):
        assert server.post(f"{session}/{tail}", {"command": "true"}).problem == (503, "draining")
    assert server.request("PUT", f"{session}/files/go", b"").status == 204
    assert command.wait_for("result")["status"] == "ok"
