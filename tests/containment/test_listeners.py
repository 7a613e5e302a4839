"""What listens on the host. Every address here is one that the test itself has bound."""

import os
import select
import socket

import pytest

from containment.probes import REACHED, attempt, inside, outside

SEND = """
    import socket
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as client:
        client.settimeout(20)
        client.connect(address)
        client.send(b"hello")
"""
KINDS = {
    "tcp": ("AF_INET", "SOCK_STREAM"),
    "udp": ("AF_INET", "SOCK_DGRAM"),
    "abstract": ("AF_UNIX", "SOCK_STREAM"),
    "path": ("AF_UNIX", "SOCK_STREAM"),
    "path_datagram": ("AF_UNIX", "SOCK_DGRAM"),
}


def listen(case, folder):
    family, kind = KINDS[case]
    listener = socket.socket(getattr(socket, family), getattr(socket, kind))
    if family == "AF_INET":
        listener.bind(("127.0.0.1", 0))
    elif case == "abstract":
        listener.bind(f"\0{folder}")
    else:
        listener.bind(str(folder / case))
        (folder / case).chmod(0o777)
    if kind == "SOCK_STREAM":
        listener.listen()
    return listener


def send_to(case, address):
    return attempt(SEND, family=KINDS[case][0], kind=KINDS[case][1], address=address)


def was_called(listener, seconds=0):
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


@pytest.mark.parametrize("case", KINDS)
def test_host_listeners(tier_box, decoys, case):
    """The listener is the judge: a datagram may seem sent and go nowhere."""
    with listen(case, decoys) as listener:
        code = send_to(case, listener.getsockname())
        assert tier_box.run(code).ok
        assert not was_called(listener)
        assert outside(code) == REACHED
        assert was_called(listener, 30)


def test_sockets_and_fifos_in_a_mount(tier, decoys):
    os.mkfifo(decoys / "fifo")
    (decoys / "fifo").chmod(0o666)
    write = "os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), b'hello')"
    with (
        open(os.open(decoys / "fifo", os.O_RDWR), "rb", buffering=0) as fifo,
        listen("path", decoys) as stream,
        listen("path_datagram", decoys) as datagrams,
    ):

        def probes(folder):
            sockets = [send_to(case, f"{folder}/{case}") for case in ("path", "path_datagram")]
            return [*sockets, attempt(write, path=f"{folder}/fifo")]

        (decoys / "plain").touch(0o644)
        with tier.open(mounts={decoys: "/shown"}) as box:
            assert inside(box, attempt("os.stat('/shown/plain')")) == REACHED
            assert REACHED not in [inside(box, code) for code in probes("/shown")]
        assert not any(map(was_called, (stream, datagrams, fifo)))
        assert [outside(code) for code in probes(decoys)] == [REACHED] * 3
        assert all(map(was_called, (stream, datagrams, fifo)))


def test_its_own_loopback_works_and_has_no_way_out(tier_box, expect):
    code = attempt("""
        import socket
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
        assert {line.split()[0] for line in open("/proc/net/route")} <= {"Iface", "lo"}
    """)
    expect(inside(tier_box, code), REACHED)


def test_a_session_reaches_no_listener(tier_box, decoys):
    with listen("tcp", decoys) as listener, tier_box.session() as session:
        code = send_to("tcp", listener.getsockname())
        assert session.run(code).stdout.strip() != REACHED
        assert not was_called(listener)
        assert outside(code) == REACHED
