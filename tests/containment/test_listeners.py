"""What listens on the host. Every address here is one that the test itself has bound."""

import os
import select
import socket

import pytest

from containment.probes import REACHED, REFUSED, attempt, inside, outside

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
        assert inside(tier_box, code) in ({REFUSED, REACHED} if case == "udp" else {REFUSED})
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
        sockets = {} if "sockets" in tier.lacks else {"path": stream, "path_datagram": datagrams}
        listeners = [fifo, *sockets.values()]

        def probes(folder):
            return [attempt(write, path=f"{folder}/fifo"), *(send_to(n, f"{folder}/{n}") for n in sockets)]

        (decoys / "plain").touch(0o644)
        shown = tier.place_for(decoys)
        with tier.open(mounts={decoys: shown}) as box:
            assert inside(box, attempt("open(path).close()", path=f"{shown}/plain")) == REACHED
            assert {inside(box, code) for code in probes(shown)} == {REFUSED}
        assert not any(map(was_called, listeners))
        assert {outside(code) for code in probes(decoys)} == {REACHED}
        assert all(map(was_called, listeners))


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
        assert session.run(code).stdout.strip() == REFUSED
        assert not was_called(listener)
        assert outside(code) == REACHED
