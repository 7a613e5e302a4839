"""The default isolation's guests are processes of the host, so the host can check on them."""

import contextlib
import os
from pathlib import Path

import pytest

import hutch
from containment.probes import program
from support import wait_until
from support.processes import children, warden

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


def users_of(name):
    users = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            fields = dict(line.split(":", 1) for line in status.read_text(errors="replace").splitlines())
            if fields["Name"].strip() == name:
                users.append(int(fields["Uid"].split()[0]))
    return users


@pytest.mark.parametrize("options", [{}, {"cgroup_parent": "none"}], ids=["found", "none"])
def test_a_guest_is_unprivileged_and_leaves_no_process(options, secret):
    name = secret[:15]
    with hutch.Sandbox(**options) as box:
        with box.session() as session:
            assert session.run(program(DAEMON, name=name)).ok
            [user] = users_of(name)
            assert user == os.geteuid() if os.geteuid() else user != 0
        wait_until(lambda: not users_of(name))
        assert box.run(program(DAEMON, name=name)).ok
        assert not users_of(name)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may look into an init")
def test_the_init_that_starts_before_the_root_is_built_keeps_nothing_of_the_host():
    with hutch.Sandbox(fresh=True) as box:
        assert box.info.layers
        parent = warden(box._supervisor.pid)
        init = Path(f"/proc/{children(parent)[0]}")
        wait_until(lambda: not os.listdir(init / "fd"))
        assert (init / "cwd").samefile(init / "root")
        assert (init / "root").samefile(f"/proc/{parent}/root")
        for kind in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup"):
            assert not (init / "ns" / kind).samefile(f"/proc/{parent}/ns/{kind}")
