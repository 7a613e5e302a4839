"""Each step of the set-up is made to fail from outside, with a filter around hutch."""

import errno
import fcntl
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import HUTCH, landlock_version

pytestmark = pytest.mark.needs_namespaces

NAMESPACES, CGROUP_NAMESPACE, NETWORK_NAMESPACE, SIGCHLD = 0x7C020000, 0x02000000, 0x40000000, 17
EARLY_NAMESPACES, MOUNT_NAMESPACE, USER_AND_PID_NAMESPACES = 0x4E000000, 0x00020000, 0x30000000
STEPS = {
    "the Sandbox's namespaces": ("clone", 0, NAMESPACES | SIGCHLD),
    "a cell's namespaces": ("clone", 0, NAMESPACES | CGROUP_NAMESPACE | SIGCHLD),
    "change user": ("setresuid", -1, 0),
    "host name": ("sethostname", -1, 0),
    "copy mounts": ("open_tree", -1, 0),
    "seal mounts": ("mount_setattr", -1, 0),
    "attach mounts": ("move_mount", -1, 0),
    "pivot": ("pivot_root", -1, 0),
    "drop the old root": ("umount2", -1, 0),
    "read-only root": ("mount", 3, 0x27),
    "scratch folders": ("mount", 3, 0x1000),
    "proc": ("mount", 3, 0xE),
    "terminals": ("mount", 3, 0xA),
    "loopback": ("ioctl", 1, 0x8914),
    "undumpable init": ("prctl", 0, 4),
    "join namespaces": ("setns", 1, MOUNT_NAMESPACE),
    "join the PID namespace": ("setns", 1, 0x20000000),
    "close descriptors": ("close_range", 0, 64),
    "resource limits": ("prlimit64", 1, 11),
    "bounding set": ("prctl", 0, 24),
    "capabilities": ("capset", -1, 0),
    "no_new_privs": ("prctl", 0, 38),
    "landlock": ("landlock_restrict_self", -1, 0),
    "seccomp": ("seccomp", -1, 0),
}
WARM = """
import hutch, sys
try: print(hutch.run("print('ran')").stdout, end="")
except hutch.HutchError as error: print(error, file=sys.stderr); sys.exit(125)
"""
STARTS = {"fresh": [HUTCH, "run", "-c", "print('ran')"], "warm": [sys.executable, "-c", WARM]}


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    program = tmp_path_factory.mktemp("faults") / "failing"
    subprocess.run(["cc", Path(__file__).with_name("failing.c"), "-o", program, "-lseccomp"], check=True)
    return lambda fault, start: subprocess.run(
        [program, *map(str, fault), *STARTS[start]],
        capture_output=True,
        text=True,
        input="",
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize("start", STARTS)
def test_control_a_fault_that_hutch_never_meets(attempt, start):
    assert attempt(("acct", -1, 0), start).stdout == "ran\n"


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("step", STEPS)
def test_nothing_runs(attempt, box, step, start):
    fault = STEPS[step]
    if (step, start) == ("the Sandbox's namespaces", "fresh"):  # with no template it needs no network
        fault = ("clone", 0, NAMESPACES & ~NETWORK_NAMESPACE | SIGCHLD)
    if (step, start) == ("a cell's namespaces", "fresh"):  # the first init starts early, and makes its own
        fault = ("unshare", 0, EARLY_NAMESPACES)
    done = attempt(fault, start)
    if step == "landlock" and "landlock" not in box.info.layers:
        assert done.stdout == "ran\n"
    else:
        assert (done.returncode, done.stdout) == (125, "")
        assert "Input/output error" in done.stderr


def test_nothing_runs_from_a_template_that_lacks_its_own_mounts(attempt):
    done = attempt(("unshare", 0, MOUNT_NAMESPACE), "warm")
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot give the template its cgroup and mounts: Input/output error" in done.stderr


@pytest.mark.parametrize("start", STARTS)
def test_a_guest_with_a_cgroup_does_not_run_if_it_cannot_hide_its_path(attempt, box, start):
    done = attempt(("unshare", 0, CGROUP_NAMESPACE), start)
    assert (done.returncode, done.stdout) == ((125, "") if "cgroup" in box.info.layers else (0, "ran\n"))


def test_nothing_runs_in_an_early_init_that_lacks_its_own_mounts(attempt):
    done = attempt(("unshare", 0, MOUNT_NAMESPACE), "fresh")
    assert (done.returncode, done.stdout) == (125, "")
    assert "cannot make a cell's namespaces: Input/output error" in done.stderr


def test_an_ordinary_init_replaces_an_early_one_that_did_not_start(attempt):
    assert attempt(("clone", 0, USER_AND_PID_NAMESPACES | SIGCHLD), "fresh").stdout == "ran\n"


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("error", ["EMFILE", "ENOMEM", "EIO", "EACCES", "EROFS"])
def test_limits_are_sampled_only_if_the_host_refuses_a_cgroup(attempt, box, monkeypatch, error, start):
    """Only the making of a Sandbox's cgroup waits for a lock."""
    monkeypatch.setenv("FAILING_ERRNO", str(number := getattr(errno, error)))
    done = attempt(("flock", 1, fcntl.LOCK_EX), start)
    if error in ("EACCES", "EROFS") or "cgroup" not in box.info.layers:
        assert done.stdout == "ran\n"
    else:
        assert (done.returncode, done.stdout) == (125, "")
        assert f"cannot make a cgroup: {os.strerror(number)}; try again" in done.stderr


SILENT_STEPS = {
    "join namespaces": (("setns", 1, NETWORK_NAMESPACE), "not in its cell's net namespace"),
    "resource limits": (("prlimit64", 1, 11), "Max pending signals"),
    "bounding set": (("prctl", 1, 21), "its CapBnd is wrong"),
    "read-only root": (("mount", 3, 0x27), "its root is writable"),
    "landlock": (("landlock_restrict_self", -1, 0), "not under Landlock"),
    "seccomp": (("seccomp", -1, 0), "lacks a seccomp filter"),
}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("step", SILENT_STEPS)
def test_the_check_from_outside_finds_a_step_that_silently_did_nothing(attempt, monkeypatch, step, start):
    if step == "landlock" and landlock_version() < 3:
        pytest.skip("before Linux 6.2, Landlock cannot be seen from outside")
    monkeypatch.setenv("FAILING_ERRNO", "0")
    fault, message = SILENT_STEPS[step]
    done = attempt(fault, start)
    assert (done.returncode, done.stdout) == (125, "")
    assert re.search(message, done.stderr), done.stderr
