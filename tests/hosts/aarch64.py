"""An emulated aarch64 machine with the aarch64 wheel installed. `make aarch64` runs pytest on it."""

import contextlib
import hashlib
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT, cache_folder
from support.wheels import AARCH64, UV, built_wheel, conda_python, output

from .machine import NO_INIT_SYSTEM, PAYLOAD, Machine

_PYTHON = "3.13"  # Debian 13's
_PATIENCE = 20
_ONLY_SLOW_TESTS = 5  # what pytest exits with when it selects nothing
_DISK_ID = "68757463"
_FROM_CHECKOUT = ("tests", "examples", "pyproject.toml", "SECURITY.md")
_SET_UP = """
    insmod /overlay.ko.xz
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
"""


def _compile(folder, *flags):
    """Bytecode is the same on every architecture, and the emulator would be slow to make it."""
    output("nice", conda_python(f"python={_PYTHON}"), "-I", "-m", "compileall", "-q", *flags, folder)


def _make_disk(folder, disk, *flags):
    output("mke2fs", "-q", "-F", "-t", "ext4", *flags, "-d", folder, disk, "1G")


def _make_root_disk(folder, disk):
    """The kernel names disks in the order in which they answer, but it can find a partition by its id."""
    output("truncate", "--size=1025M", disk)
    output("sfdisk", "--quiet", disk, input=f"label-id: 0x{_DISK_ID}\nstart=1MiB\n")
    _make_disk(folder, disk, "-E", "offset=1048576")


def _system():
    """The folder that holds the kernel and the root disk, built on first use."""
    script = Path(__file__).with_name("build-aarch64.sh")
    recipe = hashlib.sha256(script.read_bytes())
    with cache_folder(f"aarch64-{recipe.hexdigest()[:12]}") as folder:
        if not (folder / "done").exists():
            output("nice", "sh", script, folder)
            _compile(folder / f"root/usr/lib/python{_PYTHON}", "-s", folder / "root", "-p", "/")
            _make_root_disk(folder / "root", folder / "root.img")
            shutil.rmtree(folder / "root")
            (folder / "done").touch()
    return folder


def _stage(folder):
    """The tests, and a virtual environment for the machine's Python."""
    venv = folder / ".venv"
    site = venv / f"lib/python{_PYTHON}/site-packages"
    target = [f"--python-version={_PYTHON}", "--python-platform=aarch64-manylinux_2_28", "--target", site]
    packages = [built_wheel(AARCH64), "pytest", "pytest-timeout", "hypothesis", "numpy"]
    output(*UV, "pip", "install", "--quiet", "--link-mode=copy", *target, *packages)
    (site / "bin").rename(venv / "bin")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    for name in ("python", "python3"):
        (venv / "bin" / name).symlink_to("/usr/bin/python3")
    _compile(site, "-x", "/tests/", "-s", folder, "-p", PAYLOAD)
    output("cp", "-r", *(ROOT / name for name in _FROM_CHECKOUT), folder)
    output("chmod", "-R", "a+rX", folder)


def _qemu_command(system, scratch, port_fd):
    root = f"root=PARTUUID={_DISK_ID}-01 rootwait rw"
    cmdline = f"{root} console=ttyAMA0 quiet panic=-1 mitigations=off {NO_INIT_SYSTEM}"
    return [
        *("qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot", "-snapshot"),
        # Pointer authentication is very slow to emulate. The vectors are as long as those of a Graviton 3.
        *("-machine", "virt", "-accel", "tcg", "-cpu", "max,pauth=off,sve256=on", "-smp", "1", "-m", "3G"),
        *("-kernel", system / "vmlinuz", "-append", cmdline),
        *("-drive", f"id=root,if=none,format=raw,file={system / 'root.img'}"),
        *("-drive", f"id=payload,if=none,format=raw,file={scratch / 'payload.img'}"),
        *("-device", "nvme,serial=disks"),
        *("-device", "nvme-ns,drive=root", "-device", "nvme-ns,drive=payload"),
        *("-serial", f"file:{scratch / 'console'}"),
        *("-chardev", f"socket,id=agent,fd={port_fd}", "-device", "pci-serial-2x,chardev2=agent"),
    ]


@contextlib.contextmanager
def boot():
    """The machine has no network, and its disks forget every change."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="hutch-aarch64-") as name:
        scratch = Path(name)
        _stage(scratch / "payload")
        _make_disk(scratch / "payload", scratch / "payload.img", "-Lpayload")
        command = ["setpriv", "--pdeathsig=KILL", *_qemu_command(_system(), scratch, theirs.fileno())]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as qemu:
            theirs.close()
            try:
                machine = Machine(ours, scratch / "console")
                machine.wait_for_answer(600)
                machine.sh(_SET_UP)
                yield machine
            finally:
                qemu.kill()


def run(machine, *command):
    variables = [f"PATH={PAYLOAD}/.venv/bin:/usr/bin:/usr/sbin", f"HUTCH_TEST_PATIENCE={_PATIENCE}"]
    return machine.run(["env", "-C", PAYLOAD, "LANG=C.UTF-8", "HOME=/root", *variables, *command])


def run_pytest(machine, *arguments):
    return run(machine, "python", "-m", "pytest", "-q", "--tb=short", "-m", "not slow", *arguments)


def main(arguments):
    """One file at a time, to show progress, and because a command on the machine may last only an hour."""
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/containment/test_*.py"))
    failed = False
    with boot() as machine:
        for part in [arguments] if arguments else [[file] for file in files]:
            done = run_pytest(machine, *part)
            print(*part, f"\n{done.stdout}{done.stderr}", flush=True)
            failed |= done.returncode != 0 and (bool(arguments) or done.returncode != _ONLY_SLOW_TESTS)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
