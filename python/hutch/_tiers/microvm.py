"""The microvm tier: `hutch setup microvm`, and the parts that a scan should cover."""

import argparse
import contextlib
import platform
import re
import subprocess
from pathlib import Path

from hutch._errors import OptionError, UnavailableError
from hutch._home import home
from hutch._tiers import Component
from hutch._tiers._vm import build, debian, kernel, squashfs


def components() -> list[Component]:
    guest, qemu = kernel.load(home() / "microvm"), build.find_qemu()
    return [
        Component("qemu", _qemu_version(qemu), qemu, None),
        Component("linux", guest.version, None, guest.purl),
    ]


def setup(argv: list[str]) -> int:
    wanted = _parse(argv)
    if platform.machine() != "x86_64":
        raise UnavailableError("the microvm isolation needs an x86-64 host; gvisor runs here")
    qemu = build.find_qemu()
    squashfs.find_tool()
    folder = home() / "microvm"
    try:
        guest = _install_kernel(folder, wanted)
        (folder / "kvm-probe").unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(f"cannot store the microVM's kernel under {folder}: {error}") from None
    print(f"microvm is set up, with Linux {guest.release} and QEMU {_qemu_version(qemu)}.")
    print("`hutch doctor` boots it, and says whether KVM works here.")
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hutch setup microvm",
        description="Store a guest kernel under HUTCH_HOME: by default the newest Debian cloud kernel "
        "that apt offers. It is not installed on this host. Run this again to update it.",
        allow_abbrev=False,
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--package", type=Path, metavar="FILE", help="take it from this Debian package")
    source.add_argument(
        "--kernel", type=Path, metavar="FILE", help="use this bzImage, such as /boot/vmlinuz-*"
    )
    parser.add_argument(
        "--modules", type=Path, metavar="DIR", help="its modules; by default /lib/modules/RELEASE"
    )
    try:
        wanted = parser.parse_args(argv)
    except SystemExit as stop:  # argparse has said why, but its exit code is not ours
        raise SystemExit(125 if stop.code else 0) from None
    if wanted.modules and not wanted.kernel:
        raise OptionError("--modules goes with --kernel")
    return wanted


def _install_kernel(folder: Path, wanted: argparse.Namespace) -> kernel.Kernel:
    if wanted.kernel:
        return kernel.install(folder, wanted.kernel, wanted.modules)
    return debian.install_package(folder, wanted.package) if wanted.package else debian.install_newest(folder)


def _qemu_version(qemu: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        banner = subprocess.run([qemu, "--version"], capture_output=True, text=True, timeout=60, check=True)
        if found := re.search(r"version (\d[\d.]*)", banner.stdout):
            return found[1]
    return "unknown"
