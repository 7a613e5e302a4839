"""The pool of spares follows demand."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hutch
from support import wait_until
from support.processes import children, link_text, template

# SO_NETNS_COOKIE: unlike its inode's number, a network's cookie is never given to another.
COOKIE = "import _socket; print(_socket.socket().getsockopt(1, 71, 8).hex())"


def held_networks(supervisor):
    return sum("net:[" in link_text(fd) for fd in Path(f"/proc/{supervisor}/fd").iterdir())


@pytest.mark.needs_namespaces
def test_a_rush_reuses_no_network_and_leaves_only_the_usual_spares():
    with hutch.Sandbox(concurrency=2) as box, ThreadPoolExecutor(8) as threads:
        supervisor, cookies = box._supervisor.pid, []

        def rush():
            cookies.extend(result.stdout for result in threads.map(box.run, [COOKIE] * 100))
            return held_networks(supervisor) > 3

        wait_until(rush)
        assert len(set(cookies)) == len(cookies)
        wait_until(lambda: len(children(template(supervisor))) == 3)
        assert held_networks(supervisor) <= 3
