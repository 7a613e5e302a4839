"""A Debian machine under QEMU, for tests that change host-wide settings or need another kernel."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / "build" / "cache" / "hosts"
PAYLOAD = "/payload"
QEMU = "qemu-system-x86_64"
_DEADLINE_S = 3600

_ROOT = "root=PARTUUID=68757463-01 rootwait rw"
_MOUNT_PAYLOAD = f"until mount -L payload {PAYLOAD}; do sleep 1; done"
_AGENT = f"python3 {PAYLOAD}/tests/hosts/agent.py"
SYSTEMD = (
    f"systemd.run=\"/bin/sh -c '{_MOUNT_PAYLOAD}; exec {_AGENT}'\" "
    "systemd.wants=systemd-user-sessions.service systemd.wants=systemd-logind.service "
    "systemd.mask=systemd-modules-load.service systemd.mask=systemd-journal-catalog-update.service "
    "systemd.mask=apparmor.service systemd.mask=ldconfig.service systemd.mask=systemd-firstboot.service"
)
NO_INIT_SYSTEM = (
    'init=/bin/sh -- -c "export PATH=/usr/sbin:/usr/bin; mount -t proc proc /proc; mount -t sysfs sys /sys; '
    "mount -t devtmpfs dev /dev; mkdir /dev/shm /dev/pts; mount -t tmpfs shm /dev/shm; "
    "mount -t devpts pts /dev/pts; ln -s /proc/self/fd /dev/fd; "
    f'ip link set lo up; {_MOUNT_PAYLOAD}; {_AGENT}; exit"'
)


def guest_system() -> Path:
    """The folder that build-guest.sh fills, built on first use."""
    script = HERE / "build-guest.sh"
    folder = CACHE / f"guest-{hashlib.sha256(script.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            subprocess.run(["sh", script, folder], check=True)
    return folder


class Machine:
    """Runs commands as the guest's root."""

    def __init__(self, port: socket.socket, console: Path) -> None:
        self._port = port
        self._answers = port.makefile()
        self._console = console

    def wait_for_answer(self, deadline_s: float) -> dict:
        self._port.settimeout(deadline_s)
        with contextlib.suppress(TimeoutError):
            if line := self._answers.readline():
                return json.loads(line)
        raise RuntimeError(f"the guest does not answer:\n{self._console.read_text(errors='replace')[-4000:]}")

    def run(self, argv: list[str], deadline_s: float = _DEADLINE_S) -> subprocess.CompletedProcess[str]:
        self._port.sendall(json.dumps(argv).encode() + b"\n")
        return subprocess.CompletedProcess(argv, **self.wait_for_answer(deadline_s))

    def sh(self, script: str) -> str:
        done = self.run(["sh", "-ec", script])
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout


def compile_bytecode(folder: Path) -> None:
    """Runs the guests' Python outside the emulator, which is much faster than compiling inside it."""
    usr = guest_system() / "root" / "usr"
    libraries = usr / "lib" / "x86_64-linux-gnu"
    python = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, usr / "bin" / "python3"]
    subprocess.run(
        [*python, "-B", "-m", "compileall", "-q", folder], env={"PYTHONHOME": str(usr)}, check=True
    )


def _qemu_command(
    kernel: str, cmdline: str, emulator: Sequence[str], scratch: Path, port_fd: int
) -> list[str]:
    system = guest_system()
    return [
        *(*emulator, "-nodefaults", "-display", "none", "-no-reboot", "-snapshot"),
        # Emulation only: /dev/kvm is often there and yet does not work.
        *("-accel", "tcg", "-smp", "1", "-m", "3G"),
        *("-kernel", str(system / f"vmlinuz-{kernel}")),
        *("-append", f"{_ROOT} console=ttyS0 quiet panic=-1 mitigations=off {cmdline}"),
        *("-drive", f"id=root,if=none,format=raw,file={system / 'root.img'}"),
        *("-drive", f"id=payload,if=none,format=raw,file={scratch / 'payload.img'}"),
        *(
            "-device",
            "nvme,serial=disks",
            "-device",
            "nvme-ns,drive=root",
            "-device",
            "nvme-ns,drive=payload",
        ),
        *("-serial", f"file:{scratch / 'console'}"),
        *("-chardev", f"socket,id=agent,fd={port_fd}", "-serial", "chardev:agent"),
    ]


@contextlib.contextmanager
def boot(
    payload: Path, kernel: str, cmdline: str, emulator: Sequence[str] = (QEMU, "-cpu", "qemu64")
) -> Iterator[Machine]:
    """`kernel` is a Debian release. The machine has no network, and its disks forget every change."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="hutch-machine-") as name:
        scratch = Path(name)
        disk = [
            "mke2fs",
            "-q",
            "-t",
            "ext4",
            "-Lpayload",
            "-d",
            str(payload),
            str(scratch / "payload.img"),
            "1G",
        ]
        subprocess.run(disk, check=True, stdout=subprocess.DEVNULL)
        command = [
            "setpriv",
            "--pdeathsig=KILL",
            *_qemu_command(kernel, cmdline, emulator, scratch, theirs.fileno()),
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as qemu:
            theirs.close()
            try:
                machine = Machine(ours, scratch / "console")
                machine.wait_for_answer(600)
                yield machine
            finally:
                qemu.kill()


if __name__ == "__main__":
    guest_system()
