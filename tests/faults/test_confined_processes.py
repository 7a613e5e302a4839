"""The supervisor, each cell's init and the sampler keep only what they need."""

import contextlib
import ctypes
import errno
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

import hutch
from support import HUTCH, ROOT, host, wait_until
from support.confinement import (
    CAP_SYS_PTRACE,
    as_root,
    assert_confined,
    build_tools,
    hijack,
    status,
    with_landlock,
    writable_memory,
)
from support.processes import brokers, children, factory, link_text, samplers, spawner

RUN = [HUTCH, "run", "-c", "print('ran')"]
DEBUG = os.environ | {"HUTCH_DEBUG": "1"}  # which lets the supervisor write to stderr
LIMITERS = pytest.mark.parametrize("options", [{}, {"cgroup_parent": "none"}], ids=["found", "none"])
PIDFD_GETFD = 438
OWN_NAMESPACES = 0x1C020000  # user, mount, IPC and UTS
SPAWN_REQUEST = struct.Struct("=IiIIQ")  # src/protocol/spawn.h
SPAWN_SET_UP, SPAWN_PROXY, SPAWN_MEASURE, SPAWN_KILL, SPAWN_REAP = 1, 3, 4, 5, 6


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return build_tools(tmp_path_factory.mktemp("tools"))


@pytest.mark.parametrize("flags", [[], ["--cgroup-parent=none"]], ids=["found", "none"])
def test_a_hijacked_supervisor_reaches_nothing(tools, flags):
    after = hijack(tools, [*RUN[:2], *flags, *RUN[2:]], DEBUG)
    assert after.pop("datagram") != 0  # it holds no socket that could name an address
    assert after == {
        **dict.fromkeys(["read", "create"], errno.ENOENT if host.has_namespaces() else errno.EACCES),
        **dict.fromkeys(["exec", "connect", "fork", "signal"], errno.ENOSYS),
        "map_code": errno.EPERM,
    }


@LIMITERS
def test_the_kernel_shows_the_supervisor_as_confined(options):
    with hutch.Sandbox(**options) as box, box.session():
        supervisor = box._supervisor.pid
        assert_confined(supervisor, may_be_root=host.guests_stay_root(box))
        assert status(spawner(supervisor))["Uid"] == status("self")["Uid"]  # the control


@pytest.mark.needs_namespaces
@LIMITERS
def test_the_kernel_shows_each_init_as_confined(options):
    with hutch.Sandbox(**options) as box, box.session():
        supervisor = box._supervisor.pid
        inits = [
            pid
            for pid in children(factory(supervisor))
            if len(status(pid)["NSpid"]) == len(status("self")["NSpid"]) + 2
        ]
        assert_confined(inits[0])  # the oldest, which is finished


def test_the_sampler_runs_only_with_no_cgroup_and_may_only_trace(box):
    assert bool(samplers(box._supervisor.pid)) == ("cgroup" not in box.info.layers)
    with hutch.Sandbox(cgroup_parent="none") as sampled:
        [sampler] = samplers(sampled._supervisor.pid)
        assert_confined(sampler, CAP_SYS_PTRACE * host.has_namespaces(), host.guests_stay_root(sampled))


def test_a_dead_sampler_ends_the_cells_that_it_measured_and_is_replaced():
    with hutch.Sandbox(cgroup_parent="none", memory="32m") as box, box.session() as session:
        ending = [factory(box._supervisor.pid), *brokers(box._supervisor.pid)]
        os.kill(samplers(box._supervisor.pid)[0], signal.SIGKILL)
        wait_until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in ending))
        with pytest.raises((hutch.SandboxError, hutch.SessionEndedError)):
            session.run("1")
        assert box.run("import time; kept = b'x' * (40 << 20); time.sleep(5)").status == "memory_limit"


@pytest.fixture(scope="module")
def probe_filter(tmp_path_factory):
    """Runs tests/faults/filter_probe.c, which needs hutch's filters as the build makes them."""
    folder = tmp_path_factory.mktemp("filters")
    flags = ["cc", "-D_GNU_SOURCE", "-I", ROOT / "src"]
    subprocess.run(
        [*flags, *(ROOT / "src/confine/filter").glob("*.c"), "-o", folder / "generate", "-lseccomp"],
        check=True,
    )
    (folder / "filters.c").write_bytes(subprocess.check_output([folder / "generate", os.uname().machine]))
    subprocess.run(
        [*flags, ROOT / "tests/faults/filter_probe.c", folder / "filters.c", "-o", folder / "probe"],
        check=True,
    )
    (decoy := folder / "decoy").touch()
    return lambda name: subprocess.run([folder / "probe", name, decoy], check=False).returncode


@pytest.mark.parametrize(("name", "allowed"), [("none", 0b11111), ("init", 0), ("sampler", 0b1)])
def test_the_filters_of_an_init_and_the_sampler(probe_filter, name, allowed):
    """A bit for each that works: reading a file, writing it, a socket, a signal, a fork."""
    assert probe_filter(name) == allowed


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        pytest.param(
            "enter its namespaces", ("unshare", 0, OWN_NAMESPACES), marks=pytest.mark.needs_namespaces
        ),
        ("drop its privileges", ("prctl", 0, 38)),
        pytest.param("apply Landlock", ("landlock_add_rule", -1, 0), marks=with_landlock),
        ("filter its system calls", ("seccomp", -1, 0)),
    ],
)
def test_a_supervisor_that_cannot_confine_itself_runs_nothing(tools, step, fault):
    done = subprocess.run(
        [tools / "failing", *map(str, fault), *RUN], capture_output=True, text=True, timeout=60, check=False
    )
    assert (done.returncode, done.stdout) == (125, "")
    # Landlock isolation's broker takes this step too, and does so first.
    is_brokers = step == "drop its privileges" and not host.has_namespaces()
    failure = "cannot confine the broker" if is_brokers else f"the supervisor cannot {step}"
    assert done.stderr == f"hutch: {failure}: Input/output error\n"


@as_root
def test_no_process_of_a_sandbox_keeps_the_applications_environment(monkeypatch):
    secret = "a secret of the application's " + os.urandom(8).hex()
    monkeypatch.setenv("DECOY", secret)
    with hutch.Sandbox() as box, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as control:
        supervisor = box._supervisor.pid
        for pid in (supervisor, spawner(supervisor), factory(supervisor)):
            assert secret.encode() not in writable_memory(pid)
        wait_until(lambda: secret.encode() in Path(f"/proc/{control.pid}/environ").read_bytes())
        assert secret.encode() in writable_memory(control.pid)


@as_root
@LIMITERS
def test_the_factory_holds_no_descriptor_of_the_hosts_files(options):
    with hutch.Sandbox(**options) as box, box.session():
        held = {link_text(link) for link in Path(f"/proc/{factory(box._supervisor.pid)}/fd").iterdir()}
        assert "anon_inode:[signalfd]" in held
        assert not [each for each in held if each.startswith(("/sys", "/usr", "/memfd:setup"))]


def spawner_socket(supervisor):
    """A copy of the supervisor's end. That is its only packet socket that blocks."""
    with open(os.pidfd_open(supervisor), "rb", buffering=0) as process:
        for fd in sorted(map(int, os.listdir(f"/proc/{supervisor}/fd")))[3:]:
            if link_text(f"/proc/{supervisor}/fd/{fd}").startswith("socket:"):
                copy = socket.socket(fileno=ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), fd, 0))
                if copy.type == socket.SOCK_SEQPACKET and os.get_blocking(copy.fileno()):
                    return copy
                copy.close()
    raise AssertionError("the supervisor has no socket to its spawner")


@as_root
def test_the_spawner_acts_only_on_its_own_children_and_is_set_up_once():
    with hutch.Sandbox() as box, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as decoy:
        supervisor = box._supervisor.pid
        os.kill(supervisor, signal.SIGSTOP)
        try:
            wait_until(lambda: status(supervisor)["State"][0] == "T")
            with spawner_socket(supervisor) as link:

                def refuses(kind, pid=0):
                    link.send(SPAWN_REQUEST.pack(kind, pid, 0, 0, 0))
                    return link.recv(4096)[16:20] != bytes(4)

                for kind in (SPAWN_MEASURE, SPAWN_KILL, SPAWN_REAP):
                    assert refuses(kind, decoy.pid)
                assert refuses(SPAWN_SET_UP) and refuses(SPAWN_PROXY) and refuses(99)
                [child] = brokers(supervisor) or [factory(supervisor)]
                assert not refuses(SPAWN_KILL, child)  # the control
        finally:
            os.kill(supervisor, signal.SIGCONT)
        assert decoy.poll() is None


@as_root
@LIMITERS
@pytest.mark.needs_namespaces
def test_no_descriptor_of_the_supervisor_leads_to_the_host(options):
    """It could pass one to a guest, which may call connect()."""
    host_root = os.stat("/")

    def leads_to_the_host(folder):
        return os.path.samestat(os.stat(f"{folder}{'/..' * 32}"), host_root)

    with hutch.Sandbox(**options) as box, box.session():
        process = Path(f"/proc/{box._supervisor.pid}")
        folders = [link for link in (process / "fd").iterdir() if link.is_dir()]
        assert len(folders) >= 2 and not os.listdir(process / "root")
        for folder in (process / "root", process / "cwd", *folders):
            with contextlib.suppress(FileNotFoundError):  # a spare may have gone
                assert not leads_to_the_host(folder), link_text(folder)
        assert leads_to_the_host(f"/proc/{spawner(box._supervisor.pid)}/cwd")  # the control
        pidfds = [info.read_text() for info in (process / "fdinfo").iterdir() if info.exists()]
        assert not [info for info in pidfds if f"\nPid:\t{os.getpid()}\n" in info]


@pytest.mark.parametrize("variable", ["EVENT_PRECISE_TIMER", "EVENT_NOEPOLL"])
def test_libevents_variables_do_not_lead_to_calls_that_the_filter_refuses(monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    with hutch.Sandbox() as box:
        assert box.run("import time; time.sleep(5)", timeout=0.2).status == "timeout"
