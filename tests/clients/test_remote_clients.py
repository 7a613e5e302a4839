"""What `connect` and `connect_async` do about the network and the server's limits."""

import asyncio
import contextlib
import gc
import http.server
import socket
import ssl
import threading

import pytest
import trustme

import hutch
from server.serving import ALICE, PATIENCE_S, SLEEPER, Server, until
from support.processes import exit_code_from_a_fork

INFO = (
    b'{"limits": {}, "concurrency": 1, "sandbox": '
    b'{"isolation": "x", "layers": [], "python": "3", "image": null, "image_digest": null}}'
)


@contextlib.contextmanager
def stand_in(reply, tls=None):
    """Describes a sandbox, and answers each POST with the bytes `reply`. Gives its port and the requests."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + INFO)

        def do_POST(self):
            seen.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(reply)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield listener.server_port, seen
        finally:
            listener.shutdown()


def test_closing_frees_the_server(connect, server):
    remote = connect(server.url, ALICE)
    _session, job = remote.session(), remote.submit(SLEEPER)
    until(lambda: server.metric("running") == server.metric("sessions") == 1)
    remote.close()
    until(lambda: server.metric("running") == server.metric("sessions") == 0)
    with pytest.raises(hutch.SandboxError, match="closed"):
        job.result()


def test_a_session_that_nobody_closed_is_ended_when_it_is_collected(connect, server):
    session = connect(server.url, ALICE).session()
    assert server.metric("sessions") == 1
    del session
    until(lambda: gc.collect() >= 0 and server.metric("sessions") == 0)


def test_it_waits_for_room_as_long_as_its_patience(connect, tmp_path):
    with Server(tmp_path, "--concurrency=1", "--queue=1") as server:
        running, _queued = server.occupy(), server.stream("")
        with pytest.raises(hutch.SandboxError, match="queue"):
            connect(server.url, ALICE, patience=0).run("")
        closing = connect(server.url, ALICE)
        ended, job = closing.submit(""), connect(server.url, ALICE).submit("print(1)")
        until(lambda: server.metric("http_responses_total", code="429") >= 3)
        closing.close()
        with pytest.raises(hutch.SandboxError):
            ended.result()
        running.close()
        assert job.result().stdout == "1\n"


def test_the_server_s_refusals_are_option_errors(connect, tmp_path):
    with Server(tmp_path, "--max-body=1m", "--memory=256m") as server:
        remote = connect(server.url, ALICE)
        for options, cause in [({"memory": "1g"}, "ceiling"), ({"stdin": "x" * 2**23}, "1m")]:
            with pytest.raises(hutch.OptionError, match=cause):
                remote.run("", **options)
        with pytest.raises(hutch.OptionError, match="key"):
            connect(server.url, "wrong")


def test_an_upload_s_parts_fit_the_server_s_cap(connect, tmp_path):
    (tmp_path / "up").write_bytes(b"x" * 300_000)
    with Server(tmp_path, "--max-body=64k") as server, connect(server.url, ALICE).session() as session:
        session.upload(tmp_path / "up", "a")
        assert session.stat("a").size == 300_000


@pytest.mark.parametrize("function", ["connect", "connect_async"])
@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"url": "127.0.0.1:1"}, "url"),
        ({"url": "http://127.0.0.1:port"}, "url"),
        ({"url": None}, "url"),
        ({"key": "a\nb"}, "key"),
        ({"key": b"bytes"}, "key"),
        ({"patience": "long"}, "patience"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(server, function, wrong, cause):
    with pytest.raises(hutch.OptionError, match=f"^{cause}: "):
        getattr(hutch, function)(**{"url": server.url, "key": ALICE, **wrong})


def test_a_refused_connection_says_so(connect):
    with socket.socket() as unused, pytest.raises(hutch.SandboxError, match="refused"):
        unused.bind(("127.0.0.1", 0))
        connect(f"http://127.0.0.1:{unused.getsockname()[1]}", ALICE)


def test_the_key_may_be_in_the_url_or_the_environment_and_no_proxy_is_used(connect, monkeypatch):
    monkeypatch.setenv("HUTCH_API_KEY", "variable")
    with stand_in(b"") as (port, seen), stand_in(b"") as (proxy_port, proxied):
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy_port}")
        monkeypatch.setenv("no_proxy", "")
        connect(f"http://127.0.0.1:{port}/")
        connect(f"http://anyone:a%2Fb@127.0.0.1:{port}/behind/")
    assert seen == [("/v1/sandbox", "Bearer variable"), ("/behind/v1/sandbox", "Bearer a/b")]
    assert proxied == []


def test_https_checks_the_certificate(connect, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with stand_in(b"", tls) as (port, _):
        with pytest.raises(hutch.SandboxError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(f"https://127.0.0.1:{port}", ALICE)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert connect(f"https://127.0.0.1:{port}", ALICE).info.isolation == "x"


STREAM = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


@pytest.mark.parametrize(
    ("reply", "streams", "cause"),
    [
        (b"", False, "no answer"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", False, "no answer"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n<html>", False, "not a hutch server"),
        (b"HTTP/1.0 200 OK\r\n\r\n[]", False, "not a hutch server"),
        (
            STREAM + b'event: start\ndata: {"id": "1"}\n\nevent: result\ndata: {"sta',
            True,
            "before its result",
        ),
        (STREAM + b'event: error\ndata: {"error": {"type": "sandbox", "message": "died"}}\n\n', True, "died"),
    ],
    ids=["silence", "cut-body", "gateway", "wrong-json", "cut-stream", "error-event"],
)
def test_a_request_that_may_have_run_is_a_fault_and_is_not_repeated(connect, reply, streams, cause):
    with stand_in(reply) as (port, seen), pytest.raises(hutch.SandboxError, match=cause):
        connect(f"http://127.0.0.1:{port}", ALICE).run("", on_output=print if streams else None)
    assert [path for path, _ in seen] == ["/v1/sandbox", "/v1/run"]


def test_a_cancelled_job_keeps_its_output(server):
    with hutch.connect(server.url, ALICE) as remote:
        started = threading.Event()
        job = remote.submit(SLEEPER, on_output=lambda stream, text: started.set())
        assert started.wait(PATIENCE_S)
        job.cancel()
        assert job.result(PATIENCE_S).status == "cancelled" and job.result().stdout.startswith("started")
        early = remote.submit(SLEEPER)
        early.cancel()
        assert early.result(PATIENCE_S).status == "cancelled"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_leaves_the_parent_s_connections_and_sessions_alone(server):
    with hutch.connect(server.url, ALICE) as remote, remote.session() as session:
        assert (exit_code_from_a_fork(remote), session.run("1").value) == (7, 1)


def test_connect_async_waits_for_its_first_use():
    async def main(port, seen):
        unused, remote = (hutch.connect_async(f"http://127.0.0.1:{port}", ALICE) for _ in range(2))
        await unused.close()
        assert seen == []
        assert remote.info.isolation == "x"
        async with await remote as entered:
            assert (entered, len(seen)) == (remote, 1)

    with stand_in(b"") as (port, seen):
        asyncio.run(main(port, seen))


@pytest.mark.parametrize("refused", [False, True])
def test_keepalive_is_on_even_if_the_system_refuses_its_idle_time(connect, server, monkeypatch, refused):
    idle = socket.TCP_KEEPIDLE
    if refused:
        monkeypatch.setattr(socket, "TCP_KEEPIDLE", 9999)
    remote = connect(server.url, ALICE)
    assert remote.run("print(1)").stdout == "1\n"
    [connection] = remote._supervisor._client._idle
    assert connection._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert (connection._socket.getsockopt(socket.IPPROTO_TCP, idle) == 60) != refused
