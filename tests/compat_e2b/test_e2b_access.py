"""Keys, tokens and bad requests on the E2B routes."""

import subprocess

import pytest

from compat_e2b.sandboxes import KEYS, Sandbox, create, envelope
from server.serving import HUTCH, Server, environment


def test_a_token_opens_only_its_own_sandbox(server):
    mine, sibling, theirs = Sandbox(server), Sandbox(server), Sandbox(server, KEYS[1])
    assert mine.request("GET", "/health").status == 204
    for token in (sibling.token, theirs.token, KEYS[0], "", None):
        assert mine.request("GET", "/health", **{"X-Access-Token": token, "X-Api-Key": KEYS[0]}).status == 502
        assert mine.request("POST", "/execute", {"code": "x = 1"}, **{"X-Access-Token": token}).status == 502
    assert mine.execute("x")["error"]["name"] == "NameError"
    for method, path in [
        ("POST", "/v1/run"),
        ("GET", "/metrics"),
        ("GET", "/v2/sandboxes"),
        ("DELETE", f"/sandboxes/{sibling.id}"),
    ]:
        assert mine.request(method, path).status == (400 if "sandboxes" in path else 401)
        assert server.request(method, path, key=mine.token).status == 401


def test_another_key_finds_no_sandbox(server):
    mine = Sandbox(server)
    for method, tail in [
        ("GET", ""),
        ("DELETE", ""),
        *(("POST", f"/{each}") for each in ("connect", "timeout", "pause", "fork", "snapshots")),
    ]:
        assert server.request(method, f"/sandboxes/{mine.id}{tail}", key=KEYS[1]).status == 404
    assert [mine.id.encode() in server.get("/v2/sandboxes", key=key).body for key in KEYS] == [True, False]
    assert mine.control("GET").status == 200


def test_other_routes_are_unchanged_and_the_log_has_no_secrets(server):
    box = Sandbox(server)
    assert box.execute("'secret code'")["result"]["text"] == "secret code"
    assert server.run("import os; print(os.getcwd())", key=KEYS[0])["stdout"].endswith("/workspace\n")
    assert server.get("/health").json == "ok"
    for path in ("/v1/sandbox", "/healthz", "/metrics"):
        assert server.get(path, key=KEYS[0], headers={"X-Access-Token": "from a proxy"}).status == 200
    assert box.request("GET", "/health", Origin="https://example.test").status == 403
    log = server.log_path.read_text()
    assert '"route":"/execute"' in log and not any(each in log for each in (box.id, box.token, "secret code"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"templateID": 1}, "templateID: expected a string"),
        ({"timeout": -1}, "timeout: give a number"),
        ({"metadata": {"a": 1}}, "metadata: expected a string"),
        ({"metadata": {"a": "x" * 40000}}, "over 32 KiB"),
        ({"envVars": {"A=": ""}}, "env: expected names"),
        ({"cpuCount": 64}, "over this server's ceiling"),
        ({"network": dict.fromkeys(range(10001))}, "network: there are more than 10000"),
        ({"mcp": {"a": {}}}, "mcp: hutch does not support"),
    ],
)
def test_a_bad_sandbox_is_refused(server, fields, message):
    reply = create(server, **fields)
    assert (reply.status, message in reply.json["message"]) == (400, True), reply.body


def test_an_idempotency_key_is_honoured_or_refused(server):
    def send(size):
        headers = {"Idempotency-Key": "k" * size}
        return server.post("/v2/sandboxes", {"templateID": "base"}, key=KEYS[0], headers=headers)

    assert send(128).json["sandboxID"] == send(128).json["sandboxID"]
    assert send(129).status == 400


def test_bad_requests_to_a_sandbox_are_refused(server):
    box, form = Sandbox(server), {"Content-Type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\ndata\r\n--b'
    for path, body, headers, message in [
        ("/execute", b"{", {}, b"not JSON"),
        ("/execute", {"code": 1}, {}, b"code: expected a string"),
        ("/files", part[:-5], form, b"not a whole multipart form"),
        ("/files?path=a", part + part[3:] + b"--", form, b"the form has several files"),
        ("/files", b"", {}, b"give the file's path"),
        ("/files?path=a%00", b"", {}, b"no NUL"),
        ("/files?path=a", b"plain", {"Content-Encoding": "gzip"}, b"not valid gzip"),
        ("/files?path=a", None, {"Content-Length": str(2 << 20)}, b"--max-body"),
        ("/process.Process/Start", envelope({})[:-1], {}, b"not a stream of Connect messages"),
        (
            "/process.Process/Start",
            envelope({"process": {"cmd": "sh", "args": [1]}}),
            {},
            b"expected a string",
        ),
        ("/process.Process/SendSignal", {"process": {"pid": 1}}, {}, b"not_found"),
    ]:
        assert message in box.request("POST", path, body, **headers).body
    assert box.request("GET", "/files?path=a").status == 404
    assert box.request("POST", "/files", part + b"--", **form).status == 200
    assert box.request("GET", "/files?path=a").body == b"data"
    assert "signed URLs" in server.get("/files?path=a&signature=x", key=None).json["message"]


@pytest.mark.needs_namespaces
def test_a_path_is_made_absolute_as_text(server):
    box = Sandbox(server)
    paths = {
        "a/..": "/home/user",
        "~/../user/./": "/home/user",
        "": "/home/user",
        "../../..": "/",
        "//tmp": "/tmp",
    }
    for given, resolved in paths.items():
        assert (
            box.request("POST", "/filesystem.Filesystem/Stat", {"path": given}).json["entry"]["path"]
            == resolved
        )


def test_a_template_needs_the_routes(tmp_path):
    done = subprocess.run(
        [HUTCH, "serve", "--no-auth", "--template=a"],
        env=environment(tmp_path),
        capture_output=True,
        text=True,
    )
    assert "need --compat e2b" in done.stderr


@pytest.mark.slow
def test_without_keys_a_sandbox_still_needs_its_token(tmp_path):
    with Server(tmp_path, "--compat=e2b", "--no-auth", keys=False) as server:
        box, plain = Sandbox(server), {"Content-Type": "application/octet-stream"}
        assert box.request("POST", "/files?path=a", b"x", **plain).status == 200
        assert box.request("GET", "/files?path=a", **{"X-Access-Token": "0" * 32}).status == 502


@pytest.mark.slow
def test_a_network_that_cannot_be_cut_off_is_refused(server, serve):
    assert create(server, allow_internet_access=False).status == 201
    connected = serve("--allow-host=decoy.invalid")
    assert [create(connected, allow_internet_access=wanted).status for wanted in (True, False)] == [201, 400]
    assert create(connected, network={"denyOut": ["0.0.0.0/0"]}).status == 400
