"""What a client may send, and how slowly."""

import contextlib
import json
import re
import select
import socket
from pathlib import Path

import pytest

from server.serving import ALICE, BOB, read_reply, until

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def head(*lines, key=ALICE):
    return "\r\n".join(["POST /v1/run HTTP/1.1", f"Authorization: Bearer {key}", *lines, "", ""]).encode()


def run_request(code, key=ALICE):
    body = json.dumps({"code": code}).encode()
    return head(f"Content-Length: {len(body)}", key=key) + body


def chunked(data, trailers=b""):
    return b"%x\r\n%s\r\n0\r\n%s\r\n" % (len(data), data, trailers)


def is_closed(sock):
    try:
        return bool(select.select([sock], [], [], 0)[0]) and sock.recv(1 << 20) == b""
    except ConnectionError:
        return True


def has_read_everything(server):
    """True if the kernel holds no byte for the server, at either end of any connection."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    port = f":{server.port:04X}"
    return all(row[4] == "00000000:00000000" for row in rows if port in (row[1][-5:], row[2][-5:]))


def test_a_connection_serves_many_requests_each_under_its_own_key(server):
    with server.socket() as sock:
        for number in range(3):
            sock.sendall(run_request(f"print({number})"))
            assert read_reply(sock).json["stdout"] == f"{number}\n"
        sock.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
        assert sock.recv(4096).endswith(b"\r\n\r\n")
        sock.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert read_reply(sock).status == 401


def test_a_pipelined_request_does_not_borrow_a_key(server):
    with server.socket() as sock:
        sock.sendall(run_request("print(1)") + run_request("print(2)", key="wrong"))
        reply = read_reply(sock)
        assert (reply.json["stdout"], reply.headers["Connection"]) == ("1\n", "close")
        assert sock.recv(1) == b""


@pytest.mark.parametrize(
    ("method", "framing", "body"),
    [
        (b"HEAD", f"Content-Length: {len(HEALTH)}", HEALTH),
        (b"HEAD", "Transfer-Encoding: chunked", chunked(HEALTH)),
        (b"CONNECT", f"Content-Length: {len(HEALTH)}", HEALTH),
        (b"UNHEARD", f"Content-Length: {len(HEALTH)}", HEALTH),
        (b"POST", "Transfer-Encoding: gzip", HEALTH),
        (b"POST", "Content-Length: 0\r\nTransfer-Encoding: chunked", HEALTH),
        (b"POST", f"Content-Length: 0\r\nContent-Length: {len(HEALTH)}", HEALTH),
    ],
)
def test_a_body_is_never_taken_for_a_request(server, method, framing, body):
    with server.socket() as sock:
        sock.sendall(head(framing).replace(b"POST", method))
        select.select([sock], [], [], 0.1)
        sock.sendall(body)
        sock.shutdown(socket.SHUT_WR)
        assert re.findall(rb"HTTP/1.1 (\d)", sock.makefile("rb").read()) == [b"4"]


def test_a_body_may_be_chunked_and_its_trailers_are_not_headers(server):
    body = b'5;name=value\r\n{"cod\r\n' + chunked(b'e": "print(1)"}', b"Origin: null\r\n")
    with server.socket() as sock:
        for _ in range(2):
            sock.sendall(head("Transfer-Encoding: Chunked") + body)
            assert read_reply(sock).json["stdout"] == "1\n"


def test_endless_trailers_count_against_the_cap(server):
    with server.socket() as sock:
        sock.sendall(head("Transfer-Encoding: chunked") + b"0\r\n" + b"X: y\r\n" * (3 << 19))
        assert read_reply(sock).problem == (413, "too_large")


def test_an_offer_to_upgrade_to_http_2_is_ignored(server):
    """Java's client and `curl --http2` make it."""
    offer = b"\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with server.socket() as sock:
        for request in (HEALTH, run_request(""), HEALTH):
            sock.sendall(request.replace(b"\r\n", offer, 1))
            assert read_reply(sock).json["status"] == "ok"


@pytest.mark.parametrize(
    ("request_head", "stays_open"),
    [
        (b"GET /healthz HTTP/1.0", False),
        (b"GET /healthz HTTP/1.0\r\nConnection: Keep-Alive", True),
        (b"GET /healthz HTTP/1.1\r\nConnection: close", False),
        (b"GET http://localhost/healthz?a={b}|c HTTP/1.1\r\nEmpty:\r\nName: caf\xc3\xa9", True),
    ],
)
def test_a_connection_stays_open_if_the_client_wants_that(server, request_head, stays_open):
    with server.socket() as sock:
        sock.sendall(request_head + b"\r\n\r\n")
        reply = read_reply(sock)
        assert reply.status == 200 and reply.headers["Date"]
        assert (reply.headers["Connection"] != "close") == stays_open
        sock.sendall(HEALTH)
        assert bool(sock.recv(1)) == stays_open


def test_a_request_may_come_a_byte_at_a_time(server):
    with server.socket() as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in run_request("print(1)"):
            sock.sendall(bytes([byte]))
        assert read_reply(sock).json["stdout"] == "1\n"


def test_a_client_may_wait_for_100_continue(server):
    with server.socket() as sock:
        sock.sendall(head("Content-Length: 11", "Expect: 100-continue"))
        assert sock.recv(4096).startswith(b"HTTP/1.1 100")
        sock.sendall(b'{"code":""}')
        assert read_reply(sock).json["status"] == "ok"


def test_http_1_0_gets_its_stream(server):
    body = b'{"code": "print(1)", "stream": true}'
    with server.socket() as sock:
        sock.sendall(
            head(f"Content-Length: {len(body)}", "Connection: keep-alive").replace(b"1.1", b"1.0") + body
        )
        assert b"event: result" in read_reply(sock).body


def test_wrong_routes_and_methods(server):
    assert server.get("/v1/nothing").problem == (404, "not_found")
    for method in ("GET", "PATCH"):
        reply = server.request(method, "/v1/run")
        assert (reply.status, reply.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize(
    "junk",
    [
        b"\x16\x03\x01\0",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        head("Content-Length: -1"),
        head(f"Content-Length: {10**30}"),
        head("x"),
        head("Transfer-Encoding: chunked") + b"z\r\n",
    ],
)
def test_what_is_not_http_is_refused(server, junk):
    with server.socket() as sock:
        sock.sendall(junk)
        assert read_reply(sock).problem == (400, "malformed")


def test_the_head_is_capped(server):
    assert server.get("/healthz", headers={"X": "a" * 15000}).status == 200
    assert server.get("/healthz", headers={"X": "a" * 17000}).problem == (431, "too_large")
    assert server.get("/healthz", headers={f"X{n}": "" for n in range(90)}).status == 200
    assert server.get("/healthz", headers={f"X{n}": "" for n in range(110)}).problem == (431, "too_large")


def test_the_body_is_capped(server):
    fits = b'{"code": ""}'.ljust(8 << 20)
    assert server.post("/v1/run", fits).status == 200
    for body in (fits + b" ", iter([fits, b" "])):
        reply = server.post("/v1/run", body)
        assert reply.problem == (413, "too_large") and "8m" in reply.message


@pytest.mark.parametrize(("key", "status"), [("wrong", 401), (ALICE, 413)])
def test_a_refusal_comes_before_the_body(server, key, status):
    with server.socket() as sock:
        sock.sendall(head(f"Content-Length: {10**18}", key=key))
        assert read_reply(sock).status == status


def test_clients_without_a_key_take_little_memory(serve):
    server = serve()
    before = server.peak_memory_bytes()
    openings = [
        b"GET /",
        head("Content-Length: 9999999", key="no"),
        head("Transfer-Encoding: chunked", key="no"),
    ]
    with contextlib.ExitStack() as stack:
        for opening in [*openings, HEALTH] * 8:
            sock = stack.enter_context(server.socket())
            with contextlib.suppress(ConnectionError):
                sock.sendall(opening + b"1" * (4 << 20))
        assert server.run("")["status"] == "ok"
        assert server.peak_memory_bytes() - before < 16 << 20  # of 128 MiB sent


def test_a_tenants_unfinished_bodies_are_bounded_and_its_own(serve):
    server = serve("--max-body=4m")
    large = b'{"code": ""}'.ljust(1 << 20)
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.socket()).sendall(
                head(f"Content-Length: {4 << 20}") + b" " * 4_100_000
            )
        until(lambda: has_read_everything(server))
        assert server.post("/v1/run", large).status == 429
        assert (
            server.post("/v1/run", large, key=BOB).status
            == server.post("/v1/run", {"code": ""}).status
            == 200
        )
    until(lambda: server.post("/v1/run", large).status == 200)


def test_slow_clients_are_dropped_but_slow_runs_are_not(serve):
    server = serve("--client-timeout=2s")
    with server.socket() as idle, server.socket() as dribbler, server.socket() as short:
        short.sendall(head("Content-Length: 100") + b"{")

        def dribble():
            with contextlib.suppress(ConnectionError):
                dribbler.send(b"G")
            return is_closed(dribbler)

        until(dribble)
        until(lambda: is_closed(idle) and is_closed(short))
    assert server.run("import time; time.sleep(2.2)")["status"] == "ok"


def test_a_tenant_that_reads_no_answers_waits_alone(serve):
    server = serve("--max-body=1m", "--output=64m")
    with server.socket() as deaf:
        deaf.sendall(run_request("print('x' * (40 << 20))"))
        until(lambda: server.metric("runs_total", status="ok") == 1)
        waiting = server.stream("")
        assert server.run("", key=BOB)["status"] == "ok"
        assert server.metric("queued") == 1
    assert waiting.wait_for("result")["status"] == "ok"


@pytest.mark.parametrize("opening", [b"", head("Content-Length: 9", key=BOB)], ids=["idle", "slow tenant"])
def test_room_is_made_at_the_cap_on_connections(serve, opening):
    server = serve("--max-connections=4", "--client-timeout=10m")
    working = server.occupy()
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(server.socket()) for _ in range(5)]
        for sock in idle:
            sock.sendall(opening)
        assert server.metric("connections") <= 4
        assert any(map(is_closed, idle))
    assert server.post(f"/v1/runs/{working.id}/cancel").status == 204


def test_a_flood_of_tiny_events_to_a_slow_reader_takes_little_memory(serve):
    server = serve()
    before = server.peak_memory_bytes()
    frame = (2 | 38 << 64).to_bytes(12, "little") + b"{}"
    stream = server.stream(f"import os\nfor _ in range(300): os.write(63, {frame!r} * 1000)")
    server.run("import time; time.sleep(1)")
    assert [name for name, _ in stream].count("display") == 300_000
    assert server.peak_memory_bytes() - before < 100 << 20


def test_a_body_with_very_many_fields_is_refused(server):
    reply = server.post(
        "/run_code", {"code": "", "language": "python", **dict.fromkeys(map(str, range(300)))}
    )
    assert b"more than 256 fields" in reply.body
