"""Checkpoints through the four clients, and through plain HTTP."""

import pytest

import hutch
from checkpoints.states import value
from clients.driving import undriven
from server.serving import BOB, Server

pytestmark = pytest.mark.needs_namespaces


def test_each_method(client):
    with client.session(tools={"double": lambda n: 2 * n}) as session:
        value(session, "g = iter(range(9)); open('f', 'w').write('1')")
        point = session.checkpoint()
        value(session, "next(g); open('f', 'w').write('2')")
        with session.fork(reseed=True) as fork:
            assert value(fork, "[double(next(g)), open('f').read()]") == [2, "2"]
        session.rollback(undriven(point))
        assert session.run("next(g); import os; os.abort()", atomic=True).rolled_back
        assert not session.run("import socket; s = socket.socket()", atomic=True).rolled_back
        with pytest.raises(hutch.CheckpointError, match="a TCP socket"):
            session.checkpoint()
        assert value(session, "next(g)") == 0
    with client.session(checkpoint=undriven(point)) as third:
        assert value(third, "[double(next(g) + 1), open('f').read()]") == [2, "1"]
        point.close()
        with pytest.raises(hutch.CheckpointError, match="no such checkpoint"):
            third.rollback(point.id)


def test_the_routes_and_that_a_checkpoint_belongs_to_one_key(server):
    def opened(reply):
        assert reply.status == 201, reply.body
        return f"/v1/sessions/{reply.json['id']}"

    session, bobs = opened(server.post("/v1/sessions")), opened(server.post("/v1/sessions", key=BOB))
    server.run("x = 1", path=f"{session}/run")
    point = server.post(f"{session}/checkpoints").json["id"]
    assert server.run("x = 2", path=f"{session}/run", atomic=True)["rolled_back"] is False
    assert server.run("x = 3; 1 / 0", path=f"{session}/run", atomic=True)["rolled_back"] is True
    fork = opened(server.post(f"{session}/fork", {"env": {"A": "b"}}))
    assert server.run("import os; [x, os.environ['A']]", path=f"{fork}/run")["value"] == [2, "b"]

    missing, named = (404, "no_such_checkpoint"), {"checkpoint": point}
    assert server.post("/v1/sessions", named, key=BOB).problem == missing
    assert server.post(f"{bobs}/rollback", named, key=BOB).problem == missing
    assert server.request("DELETE", f"/v1/checkpoints/{point}", key=BOB).problem == missing
    assert server.post(f"{session}/fork", key=BOB).problem == (404, "session_ended")

    assert server.post(f"{session}/rollback").problem == (400, "option")
    assert server.post(f"{session}/rollback", named).status == 204
    assert server.run("import os; r, w = os.openpty(); x", path=f"{session}/run")["value"] == 1
    assert server.post(f"{session}/fork").problem == (409, "checkpoint")
    assert server.request("DELETE", f"/v1/checkpoints/{point}").status == 204
    assert server.post("/v1/sessions", named).problem == missing


def test_forks_count_as_sessions_and_leave_no_checkpoint(tmp_path):
    with Server(tmp_path, "--max-sessions=2", "--memory=128m", "--total-memory=400m") as small:
        session = "/v1/sessions/" + small.post("/v1/sessions").json["id"]
        for _ in range(6):  # together their checkpoints would pass the total
            small.run("data = None; data = b'x' * (40 << 20)", path=f"{session}/run")
            fork = small.post(f"{session}/fork").json["id"]
            small.run("data = None; data = b'y' * (40 << 20)", path=f"{session}/run")
            assert small.post(f"{session}/fork").problem == (429, "overloaded")
            small.request("DELETE", f"/v1/sessions/{fork}")


def test_a_key_s_checkpoints_are_capped_by_default(tmp_path):
    with Server(tmp_path, "--max-sessions=1", "--memory=64m") as small:
        session = "/v1/sessions/" + small.post("/v1/sessions").json["id"]
        statuses = []
        for _ in range(5):
            small.run("data = None; data = b'x' * (30 << 20)", path=f"{session}/run")
            statuses.append(small.post(f"{session}/checkpoints").status)
        assert statuses[:3] + statuses[4:] == [201, 201, 201, 409]
