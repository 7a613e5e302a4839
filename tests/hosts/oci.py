"""An OCI container under crun, restricted as Docker and Kubernetes restrict theirs."""

from __future__ import annotations

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .machine import PAYLOAD, guest_system

DEFAULT_CAPABILITIES = [
    f"CAP_{name}"
    for name in (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
        *("NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
    )
]
_RESTRICTIONS = {
    "process": ("user", "capabilities", "noNewPrivileges"),
    "linux": ("seccomp", "maskedPaths", "readonlyPaths"),
}
_CLONE_NEWUSER = 0x10000000
_ENOSYS = 38
# The PID namespace ends the container if the test is killed.
_APART = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount-proc", "--pid", "--kill-child"]

# The rules of Docker's default seccomp profile that block hutch. The Docker tests use the whole profile.
_SECCOMP = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {"names": ["unshare", "setns", "mount", "umount2", "pivot_root"], "action": "SCMP_ACT_ERRNO"},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS},
        {
            "names": ["clone"],
            "action": "SCMP_ACT_ERRNO",
            "args": [
                {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": _CLONE_NEWUSER, "valueTwo": _CLONE_NEWUSER}
            ],
        },
    ],
}


@dataclass(frozen=True)
class Container:
    """The defaults are the least that hutch needs."""

    uid: int = 1000
    capabilities: bool = False
    seccomp: bool = False
    masked_proc: bool = False
    # As a pod with `hostUsers: false`, which Kubernetes demands before it unmasks /proc.
    user_namespace: bool = False
    # An engine's own configuration, from which to take the user, capabilities, filter and masked paths.
    like: dict | None = None

    def _linux(self) -> dict:
        linux: dict = {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]}
        if self.seccomp:
            linux["seccomp"] = _SECCOMP
        if self.masked_proc:
            linux |= {"maskedPaths": ["/proc/kcore", "/proc/keys"], "readonlyPaths": ["/proc/sys"]}
        if self.user_namespace:
            linux["namespaces"].append({"type": "user"})
            linux["uidMappings"] = linux["gidMappings"] = [
                {"containerID": 0, "hostID": 3 << 16, "size": 1 << 16}
            ]
        return linux

    def _config(self, payload: Path, argv: list[str]) -> dict:
        capabilities = DEFAULT_CAPABILITIES if self.capabilities else []
        scratch = ("/dev", "/dev/shm", "/tmp", "/var/tmp")
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "process": {
                "args": argv,
                "cwd": "/",
                "env": ["PATH=/usr/bin", "HOME=/tmp"],
                "user": {"uid": self.uid, "gid": self.uid},
                "noNewPrivileges": True,
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                *(
                    {"destination": path, "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]}
                    for path in scratch
                ),
                {
                    "destination": "/dev/pts",
                    "type": "devpts",
                    "source": "devpts",
                    "options": ["ptmxmode=666"],
                },
                {"destination": PAYLOAD, "type": "bind", "source": str(payload), "options": ["rbind", "ro"]},
            ],
            "linux": self._linux(),
        }

    def _imitate(self, config: dict) -> dict:
        for part, names in _RESTRICTIONS.items() if self.like else ():
            config[part] |= {name: self.like[part].get(name, False) for name in names}
        return config

    def run(self, payload: Path, argv: list[str]) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory(prefix="hutch-oci-") as bundle:
            Path(bundle).chmod(0o755)
            Path(bundle, "root").mkdir()
            Path(bundle, "config.json").write_text(json.dumps(self._imitate(self._config(payload, argv))))
            # In a mount namespace of its own, crun sees no cgroups (it refuses a host that has both
            # versions), and sees the root at a path that the container's users may reach.
            script = (
                'umount -lR /sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup; mount --bind "$1" root; '
                "exec crun --root state --cgroup-manager=disabled run hutch-test"
            )
            command = [*_APART, "sh", "-ec", script, "sh", str(guest_system() / "root")]
            return subprocess.run(
                command, cwd=bundle, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3600
            )
