"""Checks on hutch's own processes: what the kernel shows of them, and what code inside them could do."""

import contextlib
import errno
import os
import select
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import ROOT, landlock_version

PROBES = ["read", "create", "exec", "connect", "datagram", "fork", "signal", "map_code"]

CAP_SYS_PTRACE = 1 << 19
with_landlock = pytest.mark.skipif(landlock_version() < 2, reason="this kernel lacks Landlock")


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


as_root = pytest.mark.skipif(
    not int(status("self")["CapEff"][0], 16) & CAP_SYS_PTRACE,
    reason="only root with CAP_SYS_PTRACE can look inside a confined process",
)


def assert_confined(pid, capabilities=0, may_be_root=False):
    seen, ours = status(pid), status("self")
    assert may_be_root or "0" not in seen["Uid"] + seen["Gid"]
    held = [int(seen[name][0], 16) for name in ("CapPrm", "CapEff", "CapInh", "CapAmb")]
    assert held == [capabilities, capabilities, 0, 0]
    assert seen["NoNewPrivs"] == ["1"]
    assert int(seen["Seccomp_filters"][0]) == int(ours["Seccomp_filters"][0]) + 1


def writable_memory(pid):
    regions = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    spans = [[int(end, 16) for end in region[0].split("-")] for region in regions if "w" in region[1]]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)


def build_tools(folder):
    """`failing` and `hijack.so`, from tests/faults."""
    faults = ROOT / "tests/faults"
    subprocess.run(["cc", faults / "failing.c", "-o", folder / "failing", "-lseccomp"], check=True)
    library = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-o", folder / "hijack.so"]
    subprocess.run(["cc", faults / "hijack.c", *library], check=True)
    return folder


def hijack(tools, command, env, wrapper=()):
    """Runs the probes inside `command`, and returns each one's errno once the process is confined."""
    with contextlib.ExitStack() as stack:
        # Anyone may use the decoys, so that a refusal is not just the work of their modes.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        datagrams = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        datagrams.bind(str(folder / "socket"))
        (folder / "file").touch()
        (folder / "program").touch()
        for path in (folder, *folder.iterdir()):
            path.chmod(0o777)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        decoys = {
            "DECOY_FOLDER": str(folder),
            "DECOY_PORT": str(listener.getsockname()[1]),
            "DECOY_PID": str(process.pid),
            "NOTIFY_SOCKET": str(folder / "socket"),
        }
        command = [*wrapper, "/usr/bin/env", f"LD_PRELOAD={tools / 'hijack.so'}", *command]
        done = subprocess.run(
            command, env=env | decoys, capture_output=True, text=True, timeout=60, check=False
        )
        arrived = []
        while select.select([datagrams], [], [], 0)[0]:
            arrived.append(datagrams.recv(64).decode())
    found = {"before": {}, "after": {}}
    for when, probe, number in (
        line.split() for line in done.stderr.splitlines() if line.startswith(tuple(found))
    ):
        lost = probe == "datagram" and number == "0" and when not in arrived
        found[when][probe] = errno.ENOMSG if lost else int(number)
    assert found["before"] == dict.fromkeys(PROBES, 0), done.stderr
    assert list(found["after"]) == PROBES, done.stderr
    return found["after"]
