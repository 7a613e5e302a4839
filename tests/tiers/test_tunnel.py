"""`allow_hosts` from inside a kernel with no network. The only servers are the test's own, on loopback."""

import pytest

from egress.origins import serve
from support.tiers import every_tier

WITH_A_KERNEL = [each for each in every_tier() if each.id in ("gvisor", "microvm")]

CLIENT = """
import os, socket, threading
proxy = ("127.0.0.1", int(os.environ["http_proxy"].rstrip("/").rpartition(":")[2]))
def ask(port, path, body=b""):
    with socket.create_connection(proxy) as stream:
        head = f"POST http://127.0.0.1:{port}/{path} HTTP/1.1\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n"
        stream.sendall(head.encode() + body)
        head, _, answer = stream.makefile("rb").read().partition(b"\\r\\n\\r\\n")
    return int(head.split()[1]), answer
def echoes_at_once(port, count, size):
    echoed = []
    def echo():
        body = os.urandom(size)
        echoed.append(ask(port, "echo", body) == (200, body))
    threads = [threading.Thread(target=echo) for _ in range(count)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    return echoed
"""


@pytest.mark.parametrize("way", WITH_A_KERNEL)
def test_connections_reach_the_proxy_outside(way):
    way.prepare()
    with serve() as allowed, serve() as other, way.open(allow_hosts=[f"127.0.0.1:{allowed.port}"]) as box:
        result = box.run(CLIENT + f"print(echoes_at_once({allowed.port}, 4, 700_000))")
        assert result.stdout == f"{[True] * 4}\n", result.stderr
        with box.session() as session:
            assert session.run(CLIENT + f"ask({allowed.port}, 'a')[0]").value == 200
            refused = session.run(f"ask({other.port}, 'a')[0]")
            assert refused.value == 403
            assert [(each.kind, each.target) for each in refused.denied] == [
                ("host", f"127.0.0.1:{other.port}")
            ]
            # One that is left open must not trouble the kernel when its session ends.
            assert session.run("held = socket.create_connection(proxy); held.send(b'GET')").ok
        assert box.run(CLIENT + f"print(ask({allowed.port}, 'a')[0])").stdout == "200\n"
        assert other.accepted == 0
