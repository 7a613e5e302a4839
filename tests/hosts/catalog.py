"""The hosts that hutch is tried on, and how to run a command on each."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import engines, machine, payload
from .machine import Machine
from .oci import Container

Done = subprocess.CompletedProcess[str]

AS_TESTER = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "env", "HOME=/home/tester"]
_AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "HOME=/nonexistent"]
SERVICE = ["systemd-run", "--quiet", "--wait", "--pipe", "--collect"]

# What docs/hosts.md and hutch's own errors tell Docker's users to pass.
DOCKER_OPTIONS = ("seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined")

# Ubuntu's restriction is a patch to its own kernel. These stand in for its two forms: the namespace
# is made but grants no capability, or it is refused.
_ALL_ELSE = "network, signal, dbus, unix, mqueue, ptrace, mount, umount, pivot_root, /{,**} rwlkm, /** pix,"
_RESTRICTIONS = f"""abi <abi/4.0>,
profile no_capabilities flags=(attach_disconnected) {{ userns, {_ALL_ELSE} }}
profile no_namespaces flags=(attach_disconnected) {{ capability, {_ALL_ELSE} }}
"""
LOAD_RESTRICTIONS = f"echo {shlex.quote(_RESTRICTIONS)} | apparmor_parser -r"

SET_UP_V2 = """
    mount -t cgroup2 cgroup2 /sys/fs/cgroup; cd /sys/fs/cgroup
    echo +cpu +memory +pids >cgroup.subtree_control
    mkdir no-cpu; echo +memory +pids >no-cpu/cgroup.subtree_control
"""
# As distributions mounted them: two controllers share a hierarchy.
_SET_UP_V1 = """
    mount -t tmpfs tmpfs /sys/fs/cgroup; cd /sys/fs/cgroup
    for name in cpu,cpuacct memory pids freezer; do
        mkdir $name; mount -t cgroup -o $name cgroup $name
        mkdir $name/tester; chown -R tester $name/tester
    done
    ln -s cpu,cpuacct cpu; ln -s cpu,cpuacct cpuacct
"""
# Without lingering, the end of a login would stop the user's manager, which other tests need.
_SET_UP_SYSTEMD = "systemctl start systemd-logind user@1000; loginctl enable-linger tester"
# For each: the Debian release of its kernel, the kernel's command line, and what is run first.
_MACHINES = {
    "plain_v1": ("bookworm", machine.NO_INIT_SYSTEM, _SET_UP_V1),
    "plain_v2": ("bookworm", f"lsm=yama {machine.NO_INIT_SYSTEM}", SET_UP_V2),  # and no Landlock
    "systemd": ("trixie", machine.SYSTEMD, _SET_UP_SYSTEMD),
}


def after(script: str) -> list[str]:
    """A prefix for a command, which runs `script` first in the same process."""
    return ["sh", "-ec", f'{script}\nexec "$@"', "sh"]


def restricted_by(profile: str) -> list[str]:
    return [*AS_TESTER, "aa-exec", "--profile", profile, "--"]


def in_delegated_v2(parent: str = "/sys/fs/cgroup") -> list[str]:
    files = "$group $group/cgroup.procs $group/cgroup.subtree_control $group/cgroup.threads"
    script = f"group={parent}/tester-$$; mkdir $group; chown tester {files}; echo $$ >$group/cgroup.procs"
    return [*after(script), *AS_TESTER]


_IN_DELEGATED_V1 = after("for procs in /sys/fs/cgroup/*/tester/cgroup.procs; do echo $$ >$procs; done")
_HIDING_CGROUPS = ["unshare", "--mount", *after("mount -t tmpfs -o ro tmpfs /sys/fs/cgroup")]


def in_payload(folder: str | Path, argv: list[str]) -> list[str]:
    return ["env", "-C", str(folder), f"PATH={folder}/.venv/bin:/usr/bin:/usr/sbin", "LANG=C.UTF-8", *argv]


class Lab(contextlib.ExitStack):
    """Makes what a host needs when it is first needed, and removes it all at the end."""

    def __init__(self, packages: tuple[str, ...] = ("pytest", "pytest-timeout", "hypothesis")) -> None:
        super().__init__()
        self._packages = packages
        self._machines: dict[str, Machine] = {}
        self._done: set[str] = set()

    @cached_property
    def payload(self) -> Path:
        return self.enter_context(payload.stage(self._packages))

    def guest(self, name: str) -> Machine:
        """Boots the machine on first use. It then stays up, so tests may ask for machines in any order."""
        if name not in self._machines:
            kernel, cmdline, set_up = _MACHINES[name]
            guest = self.enter_context(machine.boot(self.payload, kernel, cmdline))
            guest.sh(set_up)
            self._machines[name] = guest
        return self._machines[name]

    def guest_after(self, set_up: str) -> Machine:
        """The systemd machine, where that script has been run once."""
        guest = self.guest("systemd")
        if set_up not in self._done:
            guest.sh(set_up)
            self._done.add(set_up)
        return guest

    @cached_property
    def like_docker(self) -> Container:
        return Container(like=engines.docker_specification(self.guest_after(engines.START_DOCKER)))

    @cached_property
    def like_a_pod(self) -> Container:
        return Container(like=engines.pod_specification(self.guest_after(engines.START_DOCKER)))

    def here(self, prefix: list[str], argv: list[str]) -> Done:
        command = ["env", "-i", "PATH=/usr/bin:/usr/sbin", *prefix, *in_payload(self.payload, argv)]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3600)

    def login(self, argv: list[str]) -> Done:
        return self.guest("systemd").run(
            ["runuser", "-l", "tester", "-c", shlex.join(in_payload(machine.PAYLOAD, argv))]
        )

    def crun(self, container: Container, argv: list[str]) -> Done:
        return container.run(self.payload, in_payload(machine.PAYLOAD, argv))

    def docker(self, security_options: tuple[str, ...], argv: list[str]) -> Done:
        options = [f"--security-opt={option}" for option in (*security_options, "no-new-privileges")]
        run = engines.docker("--user=1000:1000", "--cap-drop=ALL", *options)
        return on(self.guest_after(engines.START_DOCKER), run, argv)


def on(guest: Machine, prefix: list[str], argv: list[str]) -> Done:
    return guest.run([*prefix, *in_payload(machine.PAYLOAD, argv)])


@dataclass(frozen=True)
class Host:
    """`cgroup` and `landlock` say whether that layer must be in force; None leaves it to this machine."""

    run: Callable[[Lab, list[str]], Done]
    cgroup: bool | None
    landlock: bool | None = None
    emulated: bool = False


def _emulated(name: str, prefix: list[str], *, cgroup: bool = True) -> Host:
    return Host(lambda lab, argv: on(lab.guest(name), prefix, argv), cgroup, name != "plain_v2", True)


def _under_crun(container: Container) -> Host:
    return Host(lambda lab, argv: lab.crun(container, argv), cgroup=False)


HOSTS = {
    "root": Host(lambda lab, argv: lab.here([], argv), cgroup=None),
    "root-no-cgroup": Host(lambda lab, argv: lab.here(_HIDING_CGROUPS, argv), cgroup=False),
    "user-no-cgroup": Host(lambda lab, argv: lab.here(_AS_NOBODY, argv), cgroup=False),
    "crun-user": _under_crun(Container()),
    "crun-root": _under_crun(Container(uid=0, capabilities=True)),
    "crun-pod-user": _under_crun(Container(user_namespace=True)),
    "crun-pod-root": _under_crun(Container(uid=0, capabilities=True, user_namespace=True)),
    "v1-root": _emulated("plain_v1", []),
    "v1-delegated": _emulated("plain_v1", [*_IN_DELEGATED_V1, *AS_TESTER]),
    "v2-root-no-landlock": _emulated("plain_v2", []),
    "v2-delegated-no-landlock": _emulated("plain_v2", in_delegated_v2()),
    "v2-no-cpu-controller": _emulated("plain_v2", in_delegated_v2("/sys/fs/cgroup/no-cpu")),
    "systemd-root": _emulated("systemd", []),
    "systemd-login": Host(Lab.login, cgroup=True, landlock=True, emulated=True),
    "systemd-service": _emulated("systemd", [*SERVICE, "--uid=tester", "--property=Delegate=yes"]),
    "docker": Host(lambda lab, argv: lab.docker(DOCKER_OPTIONS, argv), False, landlock=True, emulated=True),
}


def _after_set_up(set_up: str, prefix: list[str], *, cgroup: bool = False) -> Host:
    return Host(lambda lab, argv: on(lab.guest_after(set_up), prefix, argv), cgroup, True, emulated=True)


def _capped(version: int) -> Host:
    def run(lab: Lab, argv: list[str]) -> Done:
        return lab.here([f"{lab.payload}/.venv/bin/landlock-cap", str(version), *_AS_NOBODY], argv)

    return Host(run, cgroup=False)


# Hosts for landlock isolation. Nothing on them has been changed for hutch.
_LIKE_UBUNTU = [f"{machine.PAYLOAD}/.venv/bin/landlock-cap", "4", *restricted_by("no_capabilities")]
LANDLOCK_HOSTS = {
    "default-docker-root": _after_set_up(engines.START_DOCKER, engines.docker()),
    "default-docker-user": _after_set_up(engines.START_DOCKER, engines.docker("--user=1000:1000")),
    "default-podman-root": _after_set_up(engines.START_PODMAN, engines.podman(rootless=False)),
    "default-podman-rootless": _after_set_up(engines.START_ROOTLESS_PODMAN, engines.podman(rootless=True)),
    "restricted-pod": _after_set_up(engines.START_DOCKER, engines.pod(writable_tmp=True)),
    "restricted-pod-no-tmp": _after_set_up(engines.START_DOCKER, engines.pod(writable_tmp=False)),
    "like-ubuntu-24.04": _after_set_up(LOAD_RESTRICTIONS, _LIKE_UBUNTU, cgroup=True),
    "debian-13": HOSTS["systemd-login"],
    "debian-12": _emulated("plain_v1", AS_TESTER, cgroup=False),
}
# The same restrictions on this machine's kernel, where the containment suite runs at full speed.
LANDLOCK_HOSTS_HERE = {
    "crun-like-docker": Host(lambda lab, argv: lab.crun(lab.like_docker, argv), cgroup=False),
    "crun-like-pod": Host(lambda lab, argv: lab.crun(lab.like_a_pod, argv), cgroup=False),
    "landlock-abi-4": _capped(4),
}
