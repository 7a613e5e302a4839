"""The client on macOS and Windows, as nearly as Linux can show it: Python without what those systems lack."""

import importlib.metadata
import socket
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from server.serving import ALICE, Server
from support import ROOT
from support.wheels import CLIENT, Installed, built_wheel, output

CLIENT_JOB = Path(__file__).with_name("client_job.py").read_text()
ONLY_LINUX = {
    "os": "pidfd_open memfd_create sched_getaffinity pipe2 eventfd O_PATH O_TMPFILE getxattr splice",
    "socket": "TCP_KEEPIDLE MSG_NOSIGNAL SO_PEERCRED SOCK_CLOEXEC SOCK_NONBLOCK",
}
ONLY_UNIX = {
    "os": "fork register_at_fork getuid geteuid uname killpg setsid O_CLOEXEC O_NOFOLLOW O_NONBLOCK",
    "socket": "AF_UNIX send_fds recv_fds SCM_RIGHTS MSG_DONTWAIT",
    "signal": "SIGKILL SIGHUP SIGPIPE SIGALRM SIGCHLD pthread_sigmask",
}
UNIX_MODULES = ["fcntl", "resource", "termios", "tty", "pty", "pwd", "grp"]
SYSTEMS = {"darwin": ("macOS", [ONLY_LINUX], []), "win32": ("Windows", [ONLY_LINUX, ONLY_UNIX], UNIX_MODULES)}

# The standard library and httpx2 are imported first, since they must go on believing that this is Linux.
PRETEND = """
import asyncio, concurrent.futures.thread, functools, importlib, random, socket, ssl, subprocess, sys, uuid
import anyio._backends._asyncio, httpx2
httpx2.HTTPTransport(), httpx2.AsyncHTTPTransport()
socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)  # asyncio needs one
for lacking in {names!r}:
    for module, names in lacking.items():
        for name in names.split():
            vars(importlib.import_module(module)).pop(name, None)
sys.modules.update(dict.fromkeys({modules!r}))
sys.platform = {system!r}
"""


def pretending(system, code):
    _, names, modules = SYSTEMS[system]
    return PRETEND.format(system=system, names=names, modules=modules) + code


@pytest.fixture(scope="module")
def client_arguments(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server, socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        yield server.url, ALICE, str(not_listening.getsockname()[1])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("client"), built_wheel(CLIENT))


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_package_imports_and_images_say_that_they_need_linux(system):
    code = (
        "from hutch import *\nimport hutch\ntry: hutch.image\nexcept UnavailableError as error: print(error)"
    )
    shown = output(sys.executable, "-c", pretending(system, code))
    assert shown.startswith(f"hutch.image needs Linux, and this is {SYSTEMS[system][0]}.")


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_client_depends_only_on_httpx2(system):
    listed = map(Requirement, importlib.metadata.requires("hutch"))
    where = {"sys_platform": system, "extra": ""}
    assert [each.name for each in listed if not each.marker or each.marker.evaluate(where)] == ["httpx2"]


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_connect_works_and_a_local_sandbox_explains_the_container(client, client_arguments, system):
    shown = client.python(pretending(system, CLIENT_JOB), *client_arguments)
    assert shown.startswith(
        f"UnavailableError: a local Sandbox needs Linux, and this is {SYSTEMS[system][0]}."
    )
    assert shown.count("UnavailableError") == 1
    commands = [line.strip() for line in shown.splitlines() if line.startswith("    docker ")]
    assert len(commands) == 2
    for page in ("docs/install.md", "packaging/container/Dockerfile"):
        assert all(command in (ROOT / page).read_text() for command in commands), page


@pytest.mark.slow
def test_on_linux_the_client_s_wheel_says_what_to_install(client, client_arguments):
    shown = client.python(CLIENT_JOB, *client_arguments)
    assert "only hutch's client is installed" in shown and "manylinux" in shown


@pytest.mark.slow
@pytest.mark.parametrize("system", ["darwin", "windows"])
def test_installing_from_source_there_needs_no_compiler(tmp_path, system):
    machine = (
        f"[host_machine]\nsystem = '{system}'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\nendian = 'little'\n"
    )
    (tmp_path / "cross.ini").write_text(machine)
    settings = {"setup-args": f"--cross-file={tmp_path}/cross.ini"}
    build = f"import mesonpy; print(mesonpy.build_wheel({str(tmp_path)!r}, {settings!r}))"
    built = output(sys.executable, "-c", build, cwd=ROOT, env={"PATH": str(Path(sys.executable).parent)})
    assert built.endswith("-py3-none-any.whl\n")
