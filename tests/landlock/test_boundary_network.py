"""Sockets under landlock isolation, which has no network namespace. The test has bound each address."""

import socket

import pytest

from containment.probes import REACHED, REFUSED, attempt, inside, outside, program
from containment.test_listeners import listen, was_called

# These go past the preloaded library, straight to the kernel.
RAW = """
    import ctypes, socket, struct
    libc, seccomp = ctypes.CDLL(None), ctypes.CDLL("libseccomp.so.2")
    def call(name, *arguments):
        result = libc.syscall(seccomp.seccomp_syscall_resolve_name(name.encode()), *arguments)
        assert result >= 0
        return result
    {}
"""
TO_PORT = "to = struct.pack('H', 2) + struct.pack('>H4B8x', address[1], 127, 0, 0, 1); "
PROBES = {
    "tcp": ("tcp", TO_PORT + "call('connect', call('socket', 2, 1, 0), to, 16)"),
    "fast_open": ("tcp", TO_PORT + "call('sendto', call('socket', 2, 1, 0), b'x', 1, 0x20000000, to, 16)"),
    "udp": ("udp", TO_PORT + "call('sendto', call('socket', 2, 2, 0), b'x', 1, 0, to, 16)"),
    "datagram_pair": ("path_datagram", "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', address)"),
    "link": ("path", "os.symlink(address, 'link'); socket.socket(socket.AF_UNIX).connect('link')"),
    "proc": ("path", "socket.socket(socket.AF_UNIX).connect(f'/proc/self/fd/{os.open(address, os.O_PATH)}')"),
}


@pytest.mark.parametrize("case", PROBES)
def test_no_way_leads_to_a_listener_of_the_host(landlock_box, decoys, case):
    kind, probe = PROBES[case]
    with listen(kind, decoys) as listener:
        code = attempt(RAW.format(probe), address=listener.getsockname())
        assert inside(landlock_box, code) == REFUSED and not was_called(listener)
        assert outside(code, cwd=decoys) == REACHED and was_called(listener, 30)


def test_a_link_in_place_of_an_abstract_socket_is_not_followed(landlock_box, decoys):
    with listen("path", decoys) as listener:
        probe = "import socket; os.symlink(address, '../@a'); socket.socket(socket.AF_UNIX).connect('\\0a')"
        assert inside(landlock_box, attempt(probe, address=listener.getsockname())) == REFUSED
        assert not was_called(listener)


def test_a_guests_port_and_abstract_name_are_not_the_hosts(landlock_box, secret):
    """The test holds both itself, and so the guest could not bind them on the host."""
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as name:
        name.bind(f"\0{secret}")
        for family, held in ("AF_INET", port), ("AF_UNIX", name):
            code = attempt(
                f"import socket; socket.socket(socket.{family}).bind(address)", address=held.getsockname()
            )
            assert (inside(landlock_box, code), outside(code)) == (REACHED, REFUSED)


OWN_SERVERS = """
    import asyncio, errno, http.server, socket, threading, urllib.request
    def failure(action, *arguments):
        try:
            action(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]
    server = http.server.ThreadingHTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    open("page", "w").write("served")
    address = server.server_address
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    print(opener.open("http://%s:%d/page" % address).read())
    print(address[0], failure(socket.socket().bind, address))
    server.shutdown(), server.server_close()
    print(failure(socket.create_connection, address))
    async def echo(reader, writer):
        writer.write(await reader.read(100) + writer.get_extra_info("peername")[0].encode())
        writer.close()
    async def main():
        async with await asyncio.start_server(echo, *address):
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"from ")
            print(await reader.read(), writer.get_extra_info("peername") == address)
    asyncio.run(main())
    for name in os.path.abspath("socket"), "\\0" + secret:
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
            listener.bind(name), listener.listen(), client.connect(name)
            print(os.fsdecode(listener.getsockname()) == name)
            print(listener.get_inheritable(), os.get_blocking(client.fileno()))
"""


def test_its_own_servers_work_as_usual(landlock_box, decoys, secret):
    usual = outside(program(OWN_SERVERS, secret=secret), cwd=decoys)
    assert usual.startswith("b'served'\n127.0.0.1 EADDRINUSE\nECONNREFUSED\nb'from 127.0.0.1' True\n")
    assert inside(landlock_box, program(OWN_SERVERS, secret=secret)) == usual
