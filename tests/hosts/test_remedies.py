"""On a host that blocks hutch, the error and `hutch doctor` give a fix, and the fix works."""

import contextlib
import re
import shlex

import pytest

from .catalog import AS_TESTER, DOCKER_OPTIONS, LOAD_RESTRICTIONS, SERVICE, on, restricted_by
from .oci import Container

pytestmark = pytest.mark.slow
HELLO = ["hutch", "run", "-c", "print(6 * 7)"]


def refusal(done):
    assert (done.returncode, done.stdout) == (125, ""), done.stderr
    return done.stderr


def assert_works(done):
    assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr


def command_in(message):
    """The advised command, for a shell that is root already."""
    return re.search(r"`(.*)`", message)[1].replace("sudo ", "")


@contextlib.contextmanager
def setting(guest, name, value):
    before = guest.sh(f"sysctl -n {name}").strip()
    guest.sh(f"sysctl {name}={value}")
    try:
        yield
    finally:
        guest.sh(f"sysctl {name}={before}")


@pytest.mark.parametrize(
    "name", ["kernel.unprivileged_userns_clone", "user.max_user_namespaces", "user.max_net_namespaces"]
)
def test_a_sysctl_that_blocks_namespaces(lab, name):
    guest = lab.guest("systemd")
    with setting(guest, name, 0):
        fix = command_in(refusal(on(guest, AS_TESTER, HELLO)))
        assert name in fix
        doctor = on(guest, AS_TESTER, ["hutch", "doctor"])
        assert doctor.returncode != 0
        assert fix in doctor.stdout
        guest.sh(fix)
        assert_works(on(guest, AS_TESTER, HELLO))


def install_at(guest, prefix):
    """A copy of the environment, so that no test's profile applies to another's hutch."""
    guest.sh(LOAD_RESTRICTIONS)
    guest.sh(f"cp -a /payload/.venv {shlex.quote(prefix)}")
    return [f"{prefix}/bin/hutch", *HELLO[1:]]


@pytest.mark.parametrize(
    ("profile", "prefix"),
    [("no_capabilities", "/home/tester/.venv"), ("no_namespaces", "/srv/it's `é` {a,b}")],
)
def test_apparmor_with_the_advised_profile(lab, profile, prefix):
    guest = lab.guest("systemd")
    hello = install_at(guest, prefix)
    through_sdk = [f"{prefix}/bin/python", "-c", "import hutch; print(hutch.run('print(42)').stdout, end='')"]
    fix = command_in(refusal(on(guest, restricted_by(profile), hello)))
    assert "apparmor_parser" in fix
    assert fix in on(guest, restricted_by(profile), [hello[0], "doctor"]).stdout.replace("sudo ", "")
    guest.sh(fix)
    assert_works(on(guest, restricted_by(profile), hello))
    assert_works(on(guest, restricted_by(profile), through_sdk))


def test_apparmor_with_the_shipped_profile(lab):
    guest = lab.guest("systemd")
    hello = install_at(guest, "/opt/hutch")
    refusal(on(guest, restricted_by("no_capabilities"), hello))
    guest.sh("apparmor_parser -r /payload/packaging/apparmor/hutch")
    assert_works(on(guest, restricted_by("no_capabilities"), hello))
    assert_works(lab.docker(("seccomp=unconfined", "apparmor=hutch", "systempaths=unconfined"), HELLO))


@pytest.mark.parametrize("left_out", DOCKER_OPTIONS)
def test_docker_needs_each_of_the_advised_options(lab, left_out):
    message = refusal(lab.docker(tuple(option for option in DOCKER_OPTIONS if option != left_out), HELLO))
    assert tuple(re.findall(r"--security-opt ([\w=]+)", message)) == DOCKER_OPTIONS


@pytest.mark.parametrize(
    ("container", "advice"),
    [
        (Container(seccomp=True), "seccomp=unconfined"),
        (Container(masked_proc=True), "procMount: Unmasked"),
        (Container(uid=0), "CAP_SETUID"),
    ],
)
def test_a_container_that_is_too_strict(lab, container, advice):
    assert advice in refusal(lab.crun(container, HELLO))
    assert advice in lab.crun(container, ["hutch", "doctor"]).stdout


@pytest.mark.parametrize("name", ["RestrictNamespaces=", "ProtectKernelTunables="])
def test_a_service_that_is_too_strict(lab, name):
    assert name in refusal(
        on(lab.guest("systemd"), [*SERVICE, "--uid=tester", f"--property={name}yes"], HELLO)
    )
