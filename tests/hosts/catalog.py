"""The hosts that hutch is tried on, and how to run a command on each."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import machine, payload
from .machine import Machine
from .oci import Container

Done = subprocess.CompletedProcess[str]

AS_TESTER = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "env", "HOME=/home/tester"]
_AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "HOME=/nonexistent"]
SERVICE = ["systemd-run", "--quiet", "--wait", "--pipe", "--collect"]

# What docs/hosts.md and hutch's own errors tell Docker's users to pass.
DOCKER_OPTIONS = ("seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined")

_SET_UP_V2 = """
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
# The image holds only links into /usr, which each container gets from the machine.
_SET_UP_DOCKER = """
    # On a busy machine dockerd gives up waiting for containerd, so it is started until it stays.
    for _ in $(seq 10); do
        dockerd --iptables=false --ip6tables=false --bridge=none --storage-driver=vfs >/tmp/dockerd.log 2>&1 &
        while [ -e "/proc/$!/exe" ] && ! grep -q 'API listen' /tmp/dockerd.log; do sleep 1; done
        if grep -q 'API listen' /tmp/dockerd.log; then break; fi
    done
    tar -C / -c --no-recursion bin lib lib64 sbin tmp var var/tmp | docker import - links
"""
# For each: the Debian release of its kernel, the kernel's command line, and what is run first.
_MACHINES = {
    "plain_v1": ("bookworm", machine.NO_INIT_SYSTEM, _SET_UP_V1),
    "plain_v2": ("bookworm", f"lsm=yama {machine.NO_INIT_SYSTEM}", _SET_UP_V2),  # and no Landlock
    "systemd": ("trixie", machine.SYSTEMD, "systemctl start systemd-logind user@1000"),
}


def after(script: str) -> list[str]:
    """A prefix for a command, which runs `script` first in the same process."""
    return ["sh", "-ec", f'{script}\nexec "$@"', "sh"]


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

    def __init__(self, packages: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._packages = packages
        self._machines = self.enter_context(contextlib.ExitStack())
        self._running: tuple[str, Machine] | None = None
        self._has_docker = False

    @cached_property
    def payload(self) -> Path:
        return self.enter_context(payload.stage(self._packages))

    def guest(self, name: str) -> Machine:
        """Boots the machine, in place of any other."""
        if not self._running or self._running[0] != name:
            self._running, self._has_docker = None, False
            self._machines.close()
            kernel, cmdline, set_up = _MACHINES[name]
            guest = self._machines.enter_context(machine.boot(self.payload, kernel, cmdline))
            guest.sh(set_up)
            self._running = name, guest
        return self._running[1]

    def _with_docker(self) -> Machine:
        guest = self.guest("systemd")
        if not self._has_docker:
            guest.sh(_SET_UP_DOCKER)
            self._has_docker = True
        return guest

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
        shared = [f"--volume={path}:{path}:ro" for path in ("/usr", "/etc", machine.PAYLOAD)]
        options = [f"--security-opt={option}" for option in (*security_options, "no-new-privileges")]
        run = ["docker", "run", "--rm", "--network=none", "--user=1000:1000", "--cap-drop=ALL"]
        return on(self._with_docker(), [*run, *shared, *options, "links"], argv)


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
