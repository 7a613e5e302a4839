"""Where a request's words, lines and chunks end. The answer must not depend on the version of llhttp."""

import pytest

from server.serving import ALICE, read_reply

CODE = b'{"code":""}'
START = b"POST /v1/run HTTP/1.1\r\nX-Api-Key: %s\r\n" % ALICE.encode()
CHUNKED = START + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"b\r\n%s\r\n0\r\n\r\n" % CODE


def exchange(server, request):
    with server.socket() as sock:
        sock.sendall(request)
        return read_reply(sock)


@pytest.mark.parametrize(
    "method", ["QUERY", "POS", "POSTS", "post", "CONNECT", "PRI", "PLAY", "A_b.1", "!#$%&'*+^`|~", "X" * 500]
)
def test_any_well_formed_method_gets_405(server, method):
    reply = exchange(server, method.encode() + b" /v1/run HTTP/1.1\r\n\r\n")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


AMBIGUOUS = {
    "no method": b" /healthz HTTP/1.1\r\n\r\n",
    "a method that is no token": b"G(T /healthz HTTP/1.1\r\n\r\n",
    "a NUL in the method": b"GET\0 /healthz HTTP/1.1\r\n\r\n",
    "a NUL in the target": b"GET /healthz\0 HTTP/1.1\r\n\r\n",
    "no version": b"GET /healthz\r\n\r\n",
    "a CR that ends a header": START + b"X: y\rXTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "a CR that ends the head": START + b"Content-Length: 11\r\n\rX" + CODE,
    "a space before the colon": START + b"Content-Length : 11\r\n\r\n" + CODE,
    "a space in a name": START + b"X Y: z\r\nContent-Length: 11\r\n\r\n" + CODE,
    "an empty name": b"GET /healthz HTTP/1.1\r\n: x\r\n\r\n",
    "a folded header": START + b"Transfer-Encoding:\r\n chunked\r\n\r\n" + CHUNKS,
    "chunks in HTTP/1.0": CHUNKED.replace(b"HTTP/1.1", b"HTTP/1.0") + CHUNKS,
    "a CR that ends a chunk's size": CHUNKED + b"b\rX%s\r\n0\r\n\r\n" % CODE,
    "an LF that ends a chunk's size": CHUNKED + b"b;x\n%s\r\n0\r\n\r\n" % CODE,
    "a chunk that is longer than it said": CHUNKED + b"b\r\n%sXX0\r\n\r\n" % CODE,
    "an LF that ends the trailers": CHUNKED + b"b\r\n%s\r\n0\r\n\n" % CODE,
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_what_a_proxy_in_front_might_read_differently_is_refused(server, case):
    reply = exchange(server, AMBIGUOUS[case])
    assert (reply.status, reply.headers["Connection"]) == (400, "close")
    assert reply.problem == (400, "malformed")


def test_a_head_typed_with_plain_newlines_is_answered_and_is_the_last(server):
    """As in `printf ... | nc`."""
    reply = exchange(server, START.replace(b"\r", b"") + b"Content-Length: 11\n\n" + CODE)
    assert (reply.json["status"], reply.headers["Connection"]) == ("ok", "close")


def test_blank_lines_may_come_before_a_request(server):
    assert exchange(server, b"\r\n\r\n" + CHUNKED + CHUNKS).json["status"] == "ok"


def test_a_chunk_may_hold_any_bytes_and_a_path_may_be_raw_utf_8(server):
    session, data = server.session(), b" \n\r\rx\n\t\r"
    start = CHUNKED.replace(b"POST /v1/run", f"PUT {session}/files/café".encode())
    assert exchange(server, start + b"%x\r\n%s\r\n" % (len(data), data) * 2 + b"0\r\n\r\n").status == 204
    assert server.get(f"{session}/files/caf%C3%A9").body == data * 2
    server.request("DELETE", session)
