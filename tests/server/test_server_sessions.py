"""Sessions and their files."""

from urllib.parse import quote

from server.serving import BOB, until


def test_a_session_keeps_state_until_it_is_closed(server):
    session = server.session(env={"N": "6"})
    server.run("import os; x = int(os.environ['N'])", path=f"{session}/run")
    assert server.post(f"{session}/run", {"code": "x", "timeout": "1h"}).problem == (400, "option")
    assert "on the session" in server.post(f"{session}/run", {"code": "x", "memory": "64m"}).message
    assert server.run("x * 7", path=f"{session}/run")["value"] == 42
    assert server.request("DELETE", session).status == 204
    assert server.post(f"{session}/run", {"code": "x"}).problem == (404, "session_ended")


def test_files_go_in_and_out(server):
    session = server.session(files={"first.txt": "1"})
    name, data = "a dir/é+%.html", bytes(range(256)) * 1000
    assert server.request("PUT", f"{session}/files/{quote(name)}", data).status == 204
    assert server.run(f"len(open({name!r}, 'rb').read())", path=f"{session}/run")["value"] == len(data)
    assert sorted(server.get(f"{session}/files").json["files"]) == [name, "first.txt"]
    reply = server.get(f"{session}/files/{quote(name, safe='')}")
    assert (reply.body, reply.headers["Content-Type"]) == (data, "application/octet-stream")
    assert server.get(f"{session}/files/a%00b").problem == (400, "option")
    assert server.get(f"{session}/files/absent").problem == (404, "no_such_file")
    assert server.get(f"{session}/files/first.txt").body == b"1"


def test_another_tenant_cannot_reach_a_session(server):
    session = server.session(files={"a": "1"})
    routes = [
        ("POST", "/run"),
        ("POST", "/interrupt"),
        ("GET", "/files"),
        ("GET", "/files/a"),
        ("PUT", "/files/a"),
    ]
    for method, path in [*routes, ("DELETE", "")]:
        body = {"code": "1"} if path == "/run" else None
        assert server.request(method, session + path, body, key=BOB).problem == (404, "session_ended")
        assert server.request(method, session + path, body).status in (200, 204)


def test_a_busy_session_can_be_interrupted(server):
    session = server.session()
    stream = server.occupy(path=f"{session}/run")
    assert server.post(f"{session}/run", {"code": "1"}).problem == (409, "conflict")
    assert server.post(f"{session}/interrupt").status == 204
    assert stream.wait_for("result")["error"]["type"] == "KeyboardInterrupt"
    assert server.run("1", path=f"{session}/run")["value"] == 1


def test_closing_a_session_cancels_its_snippet(server):
    session = server.session()
    stream = server.occupy(path=f"{session}/run")
    assert server.request("DELETE", session).status == 204
    result = stream.wait_for("result")
    assert (result["status"], result["session_ended"]) == ("cancelled", True)


def test_each_way_of_ending_frees_a_tenants_place(serve):
    server = serve("--max-sessions=1")
    session = server.session()
    assert server.post("/v1/sessions").problem == (429, "overloaded")
    server.session(key=BOB)
    assert server.run("import os; os._exit(3)", path=f"{session}/run")["session_ended"]
    assert server.post("/v1/sessions", {"files": {"../x": ""}}).problem == (400, "option")
    server.occupy(path=f"{server.session()}/run").close()
    until(lambda: server.metric("sessions") == 1)
    server.session(idle_timeout="200ms")
    until(lambda: server.metric("sessions") == 1)
    server.session()
