"""The microvm tier: `hutch setup microvm`, and the parts that a scan should cover."""

import argparse
import platform
from pathlib import Path

from hutch._errors import OptionError, UnavailableError
from hutch._home import home
from hutch._tiers import Component
from hutch._tiers._vm import build, debian, kernel, squashfs

_OLDEST_FIRECRACKER = (1, 8)  # ACPI, through which a distribution's kernel finds the devices
_TITLES = {"qemu": "QEMU", "firecracker": "Firecracker"}


def components() -> list[Component]:
    """Of every monitor that has been set up."""
    targets = [each for each in kernel.TARGETS.values() if (_folder(each) / "kernel.json").exists()]
    found = []
    for target in targets or [kernel.FOR_QEMU]:
        guest, (program, _) = kernel.load(_folder(target), target), build.find_programs(target)
        found.append(Component(target.monitor, build.version_of(program), program, None))
        found.append(Component("linux", guest.version, None, guest.purl))
    return found


def setup(argv: list[str], target: kernel.Target = kernel.FOR_QEMU) -> int:
    wanted = _parse(argv, target)
    if platform.machine() != "x86_64":
        raise UnavailableError("the microvm isolation needs an x86-64 host; gvisor runs here")
    program, jailer = build.find_programs(target)
    version = build.version_of(program)
    if target is kernel.FOR_FIRECRACKER:
        _check_firecracker(program, version, jailer)
    squashfs.find_tool()
    folder = _folder(target)
    try:
        guest = _install_kernel(folder, target, wanted)
        (home() / "microvm" / f"kvm-probe-{target.monitor}").unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(f"cannot store the microVM's kernel under {folder}: {error}") from None
    print(
        f"{target.setup_name} is set up, with Linux {guest.release} and {_TITLES[target.monitor]} {version}."
    )
    print("`hutch doctor` boots it, and says whether KVM works here.")
    return 0


def _folder(target: kernel.Target) -> Path:
    return home() / "microvm" / target.subfolder


def _check_firecracker(program: str, version: str, jailer: str | None) -> None:
    if build.is_older(version, _OLDEST_FIRECRACKER):
        raise UnavailableError(f"the version of {program} is {version}; hutch needs Firecracker 1.8 or later")
    if jailer and (other := build.version_of(jailer)) != version:
        raise UnavailableError(f"the version of {jailer} is {other}; use the jailer of Firecracker {version}")


def _parse(argv: list[str], target: kernel.Target) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"hutch setup {target.setup_name}",
        description=f"Store a guest kernel for {_TITLES[target.monitor]} under HUTCH_HOME: by default "
        "the newest Debian cloud kernel that apt offers. It is not installed on this host. "
        "Run this again to update it.",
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


def _install_kernel(folder: Path, target: kernel.Target, wanted: argparse.Namespace) -> kernel.Kernel:
    if wanted.kernel:
        return kernel.install(folder, target, wanted.kernel, wanted.modules)
    if wanted.package:
        return debian.install_package(folder, target, wanted.package)
    return debian.install_newest(folder, target)
