"""The default isolation's guests are processes of the host, so the host can check on them."""

import contextlib
import os
from pathlib import Path

import pytest

import hutch
from containment.probes import program
from support import host, wait_until
from support.processes import children, descendants, factory
from support.tiers.wasm import WASM

# A daemon, under a name that the test can look for.
DAEMON = """
    import ctypes
    named, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        ctypes.CDLL(None).prctl(15, name.encode())
        os.write(tell, b"x")
        time.sleep(60)
        os._exit(0)
    os.read(named, 1)
"""


def status_of(pid):
    """Empty if the process has gone."""
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines)
    return {}


def users_of(name):
    statuses = (status_of(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    return [int(each["Uid"].split()[0]) for each in statuses if each.get("Name", "").strip() == name]


@pytest.mark.parametrize("options", [{}, {"cgroup_parent": "none"}], ids=["found", "none"])
def test_a_guest_is_unprivileged_and_leaves_no_process(options, secret):
    name = secret[:15]
    with hutch.Sandbox(**options) as box:
        with box.session() as session:
            assert session.run(program(DAEMON, name=name)).ok
            [user] = users_of(name)
            assert user == os.geteuid() if os.geteuid() or host.guests_stay_root(box) else user != 0
        wait_until(lambda: not users_of(name))
        assert box.run(program(DAEMON, name=name)).ok
        assert not users_of(name)


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_a_wasm_guests_node_has_a_filter_and_no_privileges():
    """A wasm guest cannot make system calls or read /proc, so the host checks the process that runs it."""
    WASM.prepare()
    with WASM.open() as box, box.session() as session:
        assert session.run("pass").ok
        statuses = [status_of(pid) for pid in descendants(box._supervisor.pid)]
    nodes = [each for each in statuses if int(each.get("Threads", 1)) > 1 and len(each["NSpid"].split()) > 2]
    assert nodes
    for node in nodes:
        assert int(node["Seccomp_filters"]) > int(status_of("self")["Seccomp_filters"])
        assert [int(node[name], 16) for name in ("NoNewPrivs", "CapPrm", "CapBnd")] == [1, 0, 0]
        assert "0" not in node["Uid"].split()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may look into an init")
@pytest.mark.needs_namespaces
def test_the_init_that_starts_before_the_root_is_built_keeps_nothing_of_the_host():
    with hutch.Sandbox(fresh=True) as box:
        assert box.info.layers
        parent = factory(box._supervisor.pid)
        init = Path(f"/proc/{children(parent)[0]}")
        wait_until(lambda: not os.listdir(init / "fd"))
        assert (init / "cwd").samefile(init / "root")
        assert (init / "root").samefile(f"/proc/{parent}/root")
        for kind in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
            assert not (init / "ns" / kind).samefile(f"/proc/{parent}/ns/{kind}")
