"""Container engines inside an emulated machine: what starts each, and the command that runs a container."""

import json
import shlex

from .machine import PAYLOAD, Machine
from .oci import DEFAULT_CAPABILITIES

# An image holds only links into /usr, which each container gets from the machine.
_IMAGE = "tar -C / -c --no-recursion bin lib lib64 sbin tmp var var/tmp"
_SHARED = ("/usr", "/etc", PAYLOAD)
# The machine's kernel has no modules for bridges. Every other setting is the engine's default.
_RUN = ["run", "--rm", "--network=none", *(f"--volume={path}:{path}:ro" for path in _SHARED)]
_AS_LOGGED_IN = [
    *("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"),
    *("env", "-C", "/", "HOME=/home/tester", "USER=tester", "XDG_RUNTIME_DIR=/run/user/1000"),
]
_CTR = ["ctr", "--address=/run/docker/containerd/containerd.sock"]  # the containerd that Docker started

START_DOCKER = f"""
    # On a busy machine dockerd gives up waiting for containerd, so it is started until it stays.
    for _ in $(seq 10); do
        dockerd --iptables=false --ip6tables=false --bridge=none >/tmp/dockerd.log 2>&1 &
        while [ -e "/proc/$!/exe" ] && ! grep -q 'API listen' /tmp/dockerd.log; do sleep 1; done
        if grep -q 'API listen' /tmp/dockerd.log; then break; fi
    done
    {_IMAGE} | docker import - links
    mkdir -m 777 /srv/empty-dir; mkdir /srv/pod; {_IMAGE} | tar -x -C /srv/pod
"""
START_PODMAN = f"{_IMAGE} | podman import - links"
START_ROOTLESS_PODMAN = f"{_IMAGE} | {' '.join(_AS_LOGGED_IN)} podman import - links"


def docker(*options: str) -> list[str]:
    return ["docker", *_RUN, *options, "links"]


def podman(*, rootless: bool) -> list[str]:
    return [*(_AS_LOGGED_IN if rootless else []), "podman", *_RUN, "links"]


def pod_settings(*, writable_tmp: bool) -> list[str]:
    """What containerd makes of the restricted pod in docs/hosts.md. `--seccomp` is its RuntimeDefault."""
    mounts = [f"type=bind,src={path},dst={path},options=rbind:ro" for path in _SHARED]
    mounts += ["type=cgroup,src=cgroup,dst=/sys/fs/cgroup,options=ro:nosuid:noexec:nodev"]
    mounts += ["type=bind,src=/srv/empty-dir,dst=/tmp,options=rbind:rw"] * writable_tmp
    return [
        *("--user=1000:1000", "--read-only", *(f"--cap-drop={name}" for name in DEFAULT_CAPABILITIES)),
        *("--seccomp", "--apparmor-default-profile=cri-containerd.apparmor.d"),
        *(f"--mount={mount}" for mount in mounts),
        *("--env=PATH=/usr/bin", "--rootfs", "/srv/pod", "pod"),
    ]


def pod(*, writable_tmp: bool) -> list[str]:
    return [*_CTR, "run", "--rm", *pod_settings(writable_tmp=writable_tmp)]


def docker_specification(guest: Machine) -> dict:
    """The OCI configuration that Docker gives to a container with default settings."""
    name = guest.sh(shlex.join([*docker("--detach"), "sleep", "600"])).strip()
    try:
        return json.loads(guest.sh(shlex.join([*_CTR, "-n", "moby", "containers", "info", "--spec", name])))
    finally:
        guest.sh(f"docker kill {name}")


def pod_specification(guest: Machine) -> dict:
    containers = shlex.join([*_CTR, "containers"])
    create = f"{containers} create {shlex.join(pod_settings(writable_tmp=True))} true"
    return json.loads(guest.sh(f"{create}; {containers} info --spec pod; {containers} delete pod"))
