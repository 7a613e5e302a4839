"""What code that took the server over could still do, and the launcher that starts supervisors for it."""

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

from server.serving import ALICE, BOB, HUTCH, PATIENCE_S, environment, until
from support.confinement import (
    PROBES,
    as_root,
    assert_confined,
    build_tools,
    hijack,
    status,
    with_landlock,
    writable_memory,
)

SERVE = [HUTCH, "serve", "--listen=127.0.0.1:0", "--no-auth", "--allow-no-cgroup"]
REQUEST = struct.Struct("=II")  # src/launcher/main.h
SET_TENANTS, START = 0, 1
PIDFD_GETFD = 438
LIBC = ctypes.CDLL(None, use_errno=True)


def has_ended(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return status(pid)["State"][0] == "Z"
    return True


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return build_tools(tmp_path_factory.mktemp("tools"))


def test_a_hijacked_server_reaches_nothing(tools, tmp_path):
    after = hijack(tools, SERVE, environment(tmp_path))
    assert after == {**dict.fromkeys(PROBES, errno.ENOSYS), "map_code": errno.EPERM}


@with_landlock
def test_landlock_alone_would_keep_it_from_files(tools, tmp_path):
    without_seccomp = [tools / "failing", "seccomp", "-1", "0"]
    after = hijack(tools, SERVE, environment(tmp_path, FAILING_ERRNO="0"), without_seccomp)
    assert after["read"] == after["create"] == after["exec"] == errno.EACCES
    assert after["fork"] == 0


def test_the_kernel_shows_the_server_as_confined(server):
    assert_confined(server.process.pid)


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        pytest.param(
            "leave the root user",
            ("setresuid", -1, 0),
            marks=pytest.mark.skipif(os.geteuid() != 0, reason="it is not root"),
        ),
        ("hide its memory", ("prctl", 0, 4)),
        ("drop its privileges", ("capset", -1, 0)),
        ("drop its privileges", ("prctl", 0, 38)),
        pytest.param("apply Landlock", ("landlock_restrict_self", -1, 0), marks=with_landlock),
        ("filter its system calls", ("seccomp", -1, 0)),
    ],
)
def test_a_step_that_fails_stops_the_server(tools, tmp_path, step, fault):
    command = [tools / "failing", *map(str, fault), *SERVE]
    done = subprocess.run(
        command, env=environment(tmp_path), capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert (done.returncode, done.stderr) == (125, f"hutch: the server cannot {step}: Input/output error\n")


@as_root
@pytest.mark.parametrize("from_file", [False, True])
def test_only_the_server_has_the_keys_and_only_the_launcher_the_environment(serve, from_file):
    secret = "a secret of the operator's"
    server = serve(keys=from_file, env={"DECOY": secret, "HUTCH_API_KEY": BOB})
    server.run("", key=BOB)
    own, launchers = writable_memory(server.process.pid), writable_memory(server.launcher())
    assert BOB.encode() in own and secret.encode() not in own
    assert secret.encode() in launchers and BOB.encode() not in launchers and ALICE.encode() not in launchers


@as_root
def test_the_server_keeps_no_file_that_it_inherited(serve, tmp_path):
    with (tmp_path / "decoy").open("w") as decoy:
        server = serve(pass_fds=[decoy.fileno()])
    held = [os.readlink(link) for link in Path(f"/proc/{server.process.pid}/fd").iterdir()]
    assert str(server.log_path) in held and decoy.name not in held


@contextlib.contextmanager
def in_the_servers_place(server):
    """Pauses the server, and gives its socket to the launcher."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: status(server.process.pid)["State"][0] == "T")
        with open(os.pidfd_open(server.process.pid), "rb", buffering=0) as process:
            link = socket.socket(fileno=LIBC.syscall(PIDFD_GETFD, process.fileno(), 3, 0))
        with link:
            yield link
    finally:
        server.process.send_signal(signal.SIGCONT)


@as_root
def test_the_launcher_opens_each_sandbox_itself_and_one_for_each_tenant(serve):
    server = serve()
    with in_the_servers_place(server) as link:
        for tenant in (0, 1, 1, 0):
            link.send(REQUEST.pack(START, tenant))
            _, [fd], _, _ = socket.recv_fds(link, 4096, 1)
            with socket.socket(fileno=fd) as supervisor:
                supervisor.settimeout(PATIENCE_S)
                assert b"isolation" in supervisor.recv(4096)  # READY, although we sent no OPEN
        assert len(server.supervisors()) == 2


@as_root
@pytest.mark.parametrize(
    "message",
    [REQUEST.pack(START, 2), REQUEST.pack(SET_TENANTS, 1), REQUEST.pack(9, 0), REQUEST.pack(START, 0) + b"x"],
    ids=["a third tenant", "a new bound", "an unknown action", "more bytes"],
)
def test_any_other_request_ends_the_launcher_and_so_the_server(serve, message):
    server = serve(exit_code=125)
    supervisors = server.supervisors()
    with in_the_servers_place(server) as link:
        link.send(message)
        assert link.recv(4096) == b""
    assert server.process.wait(PATIENCE_S) == 125
    assert "the launcher has died" in server.log_path.read_text()
    assert supervisors and all(map(has_ended, supervisors))


@pytest.mark.parametrize(("victim", "exit_code"), [("server", -signal.SIGKILL), ("launcher", 125)])
def test_nothing_outlives_the_server_or_the_launcher(serve, victim, exit_code):
    server = serve(exit_code=exit_code)
    pids = [server.process.pid, server.launcher(), *server.supervisors()]
    assert len(pids) == 3
    os.kill(pids[victim == "launcher"], signal.SIGKILL)
    until(lambda: all(map(has_ended, pids)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_launcher_outlasts_a_signal_that_is_meant_for_the_server(serve, number):
    server = serve()
    os.kill(server.launcher(), number)
    assert server.run("print(1)", key=BOB)["stdout"] == "1\n"
