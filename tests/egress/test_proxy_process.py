"""The proxy as a process: its confinement, its death, and its own name look-ups."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path

import pytest

import hutch
from egress.origins import serve
from support import HUTCH
from support.host import has_namespaces
from support.processes import named, spawner

MESSAGE = struct.Struct("=QI260s")  # src/protocol/proxy_message.h
CONNECTION, READY, FAILED, DENIED = 1, 4, 5, 6
NOBODY = 65534
COMMAND = "internal-proxy" if has_namespaces() else "internal-plain-proxy"


class Resolver(socketserver.BaseRequestHandler):
    """Gives a name its next IPv4 address, all of them on loopback, and no IPv6 one."""

    def handle(self):
        query, sender = self.request
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += size + 1
        name, record = ".".join(labels), b""
        if query[at + 1 : at + 3] == b"\0\1":
            self.server.asked.append(name)
            if address := next(self.server.addresses.get(name, iter(())), None):
                record = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
        header = query[:2] + struct.pack("!HHHHH", 0x8180, 1, bool(record), 0, 0)
        sender.sendto(header + query[12 : at + 5] + record, self.client_address)


@pytest.fixture
def resolver():
    with socketserver.UDPServer(("127.0.0.1", 0), Resolver) as server:
        server.asked, server.addresses = [], {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def started(arguments, prefix=(), **keywords):
    """Yields a proxy's socket and process. The program is passed open, so that any user can start it."""
    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with open(HUTCH, "rb") as program:
        command = [*prefix, f"/proc/self/fd/{program.fileno()}", COMMAND, *arguments]
        with (
            its,
            subprocess.Popen(command, stdin=its, pass_fds=[program.fileno()], **keywords) as process,
            ours,
        ):
            ours.settimeout(30)
            yield ours, process


@contextlib.contextmanager
def standalone_proxy(folder, resolver, rules):
    """A proxy with this test for its supervisor, and the test's resolver in place of the host's."""
    (folder / "resolv.conf").write_text(
        f"search corp.test\nnameserver 127.0.0.1:{resolver.server_address[1]}\n"
    )
    (folder / "hosts").write_text("127.0.0.1 pinned.api.test\n")
    with started([folder / "resolv.conf", folder / "hosts", "8", str(1 << 40), *rules]) as (ours, process):
        assert MESSAGE.unpack(ours.recv(1024))[1] == READY
        yield ours, process
    assert process.returncode == 0


def request(control, url):
    guest, proxy = socket.socketpair()
    with proxy:
        socket.send_fds(control, [MESSAGE.pack(7, CONNECTION, b"")], [proxy.fileno()])
    guest.settimeout(30)
    guest.sendall(f"GET {url} HTTP/1.1\r\n\r\n".encode())
    return guest


def status(control, host, port):
    with request(control, f"http://{host}:{port}/") as guest, guest.makefile("rb") as answer:
        return int(answer.read().split()[1])


def test_names_are_resolved_once_and_only_if_listed(tmp_path, resolver):
    resolver.addresses["moving.api.test"] = iter(["127.0.0.1", "127.0.0.2"])
    with serve() as web:
        rules = [f"*.api.test:{web.port}", f"127.0.0.1:{web.port}"]
        with standalone_proxy(tmp_path, resolver, rules) as (control, _):
            hosts = ["moving.api.test", "moving.api.test", "pinned.api.test", "no.api.test", "secret.test"]
            assert [status(control, host, web.port) for host in hosts] == [200, 403, 200, 502, 403]
            for host in ("moving.api.test", "secret.test"):
                assert control.recv(1024) == MESSAGE.pack(7, DENIED, f"{host}:{web.port}".encode())
    assert resolver.asked == ["moving.api.test", "moving.api.test", "no.api.test"]
    assert web.accepted == 2


def process_status(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def test_a_slow_reader_does_not_fill_the_proxys_memory(tmp_path, resolver):
    with (
        serve() as web,
        standalone_proxy(tmp_path, resolver, [f"127.0.0.1:{web.port}"]) as (control, process),
    ):
        with request(control, f"http://127.0.0.1:{web.port}/bytes/{100 << 20}") as guest:
            assert not web.finished.acquire(timeout=0.5)
            assert sum(map(len, iter(lambda: guest.recv(1 << 20), b""))) > 100 << 20
        assert int(process_status(process.pid)["VmHWM"].split()[0]) < 20 << 10


@contextlib.contextmanager
def sandbox_and_proxy(*rules):
    with hutch.Sandbox(allow_hosts=rules) as box:
        (pid,) = named(spawner(box._supervisor.pid), "hutch-proxy")
        yield box, pid


def test_the_proxy_is_confined_and_ends_with_its_sandbox():
    with sandbox_and_proxy("a.invalid") as (_, pid):
        fields = process_status(pid)
    assert (fields["Seccomp"], fields["NoNewPrivs"], int(fields["CapPrm"], 16)) == ("2", "1", 0)
    assert int(fields["Seccomp_filters"]) == int(process_status("self")["Seccomp_filters"]) + 1
    assert "0" not in fields["Uid"].split()
    assert not Path(f"/proc/{pid}").exists()


def mounts(pid):
    """Each mount's place, first option and kind."""
    lines = [line.split() for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()]
    return [(line[4], line[5].split(",")[0], line[line.index("-") + 1]) for line in lines]


def shared_namespaces(pid):
    kinds = ("user", "mnt", "ipc", "uts", "net")
    return {kind for kind in kinds if os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}")}


@pytest.mark.needs_namespaces
def test_a_sandboxs_proxy_has_an_empty_root():
    with sandbox_and_proxy("a.invalid") as (_, pid):
        assert mounts(pid) == [("/", "ro", "tmpfs")] != mounts("self")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may look into the proxy")
@pytest.mark.parametrize("user", [0, NOBODY], ids=["root", "user"])
@pytest.mark.needs_namespaces
def test_the_proxy_shares_only_the_hosts_network(user, tmp_path):
    (decoy := tmp_path / "decoy").touch()
    who = {"user": user, "group": user, "extra_groups": []}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **who) as control:
        assert shared_namespaces(control.pid) == {"user", "mnt", "ipc", "uts", "net"}
        assert os.path.exists(f"/proc/{control.pid}/root{decoy}")
    with serve() as web:
        arguments = [os.devnull, os.devnull, "8", "10000", f"127.0.0.1:{web.port}"]
        with started(arguments, **who) as (ours, proxy):
            assert MESSAGE.unpack(ours.recv(1024))[1] == READY
            assert shared_namespaces(proxy.pid) == {"net"}
            assert mounts(proxy.pid) == [("/", "ro", "tmpfs")]
            assert os.listdir(f"/proc/{proxy.pid}/root") == os.listdir(f"/proc/{proxy.pid}/cwd/..") == []
            fields = process_status(proxy.pid)
            assert int(fields["CapPrm"], 16) == 0
            assert "0" not in (fields["Uid"] + " " + fields["Gid"] + " " + fields["Groups"]).split()
            assert status(ours, "127.0.0.1", web.port) == 200


@pytest.mark.parametrize("kind", ["user", "mnt", "ipc", "uts"])
@pytest.mark.needs_namespaces
def test_the_proxy_does_not_start_without_each_namespace(kind):
    def first_message(allowed):
        # The setting is that of the user namespace made here, not the host's.
        script = f'echo {allowed} >/proc/sys/user/max_{kind}_namespaces && exec "$@"'
        prefix = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
        who = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        with started([os.devnull, os.devnull, "8", "10000"], prefix, **who) as (ours, _):
            return MESSAGE.unpack(ours.recv(1024))[1:]

    assert first_message(1)[0] == READY
    answer, reason = first_message(0)
    assert answer == FAILED and b"cannot enter its namespaces" in reason


def test_a_proxy_that_dies_is_a_fault_and_is_replaced():
    def kill():
        handle = os.pidfd_open(pid)
        signal.pidfd_send_signal(handle, signal.SIGKILL)
        select.select([handle], [], [], 30)
        os.close(handle)

    with serve() as web, sandbox_and_proxy(f"127.0.0.1:{web.port}") as (box, pid):
        fetch = f"import urllib.request; print(urllib.request.urlopen('http://127.0.0.1:{web.port}/').status)"
        with pytest.raises(hutch.SandboxError, match="proxy"):
            box.run(f"{fetch}; kill()", tools={"kill": kill})
        assert box.run(fetch).stdout == "200\n"
