"""`make kvm`: runs the microvm tier's tests with real KVM, inside an emulated machine.

QEMU's emulated processor has AMD's virtualization extensions, so the machine's kernel gives it a /dev/kvm.
This machine's own /dev/kvm is never opened.
"""

from __future__ import annotations

import argparse
import itertools
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import machine
from .catalog import SET_UP_V2, Done, Lab, in_payload

# With -icount the machine's clock counts instructions, so a busy host makes nothing time out inside it.
_PROCESSOR = ("-cpu", "max", "-icount", "shift=0")
_MODULES = ("irqbypass", "kvm", "kvm-amd")
_FOLDER = "build/kvm"  # in the payload
_HOME = "build/cache/microvm-home"  # where support/tiers/microvm.py looks
_SET_UP = f"""
    for name in {" ".join(_MODULES)}; do insmod {machine.PAYLOAD}/{_FOLDER}/$name.ko; done
    chmod 666 /dev/kvm
    cp {machine.PAYLOAD}/{_FOLDER}/bin/* /usr/bin 2>/dev/null || true
"""

# Each group gets a machine of its own.
_GROUPS = [
    "tiers/test_microvm.py tiers/test_tunnel.py",
    "containment",
    "core/test_ordinary_programs.py core/test_stdin.py grading/test_judges.py grading/test_suites.py "
    "interpreter/test_magics.py interpreter/test_snippets.py",
    "limits workspace",
]
# The machine has no network, git or compiler, no kernel from apt, and few Python packages.
_LEFT_OUT = ["test_a_pandas_image", "test_git_and", "test_only_common_programs", "test_the_scan_covers"]
_SELECTION = ["-k", " and not ".join(["microvm", *_LEFT_OUT])]
_SELECTION += ["--ignore=tests/limits/test_ordinary_analysis.py"]
_ALL = [[*(f"tests/{name}" for name in group.split()), *_SELECTION] for group in _GROUPS]


def monitors() -> list[str]:
    """The user supplies Firecracker and its jailer."""
    return ["qemu", "firecracker"] if shutil.which("firecracker") else ["qemu"]


def _stage(payload: Path) -> None:
    """Unpacks the kernel package out here, which is much faster than inside the machine."""
    (payload / _FOLDER / "bin").mkdir(parents=True, exist_ok=True)
    for program in filter(None, map(shutil.which, ("firecracker", "jailer"))):
        shutil.copy(program, payload / _FOLDER / "bin")
    with tempfile.TemporaryDirectory() as name:
        package = machine.guest_system() / "root/usr/src/linux-image.deb"
        subprocess.run(["dpkg-deb", "--extract", package, name], check=True)
        (image,), (modules,) = Path(name).glob("boot/vmlinuz-*"), Path(name).glob("usr/lib/modules/*")
        for module in _MODULES:
            (packed,) = modules.rglob(f"{module}.ko.xz")
            (payload / _FOLDER / f"{module}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
        for monitor in monitors():
            setup = [Path(sys.executable).with_name("hutch"), "setup", monitor.replace("qemu", "microvm")]
            subprocess.run(
                [*setup, "--kernel", image, "--modules", modules],
                env={**os.environ, "HUTCH_HOME": str(payload / _HOME)},
                stdout=subprocess.DEVNULL,
                check=True,
            )


def run_tests(
    lab: Lab, monitor: str, tests: list[str], deadline_s: int = 7200, emulator: str = machine.QEMU
) -> Done:
    """Boots a machine for each call. A nested guest that hangs also stops the machine's clock."""
    _stage(lab.payload)
    pytest = ["env", f"HUTCH_TEST_KVM={monitor}", "python", "-m", "pytest", "-v", "--tb=short", "--no-skips"]
    # If the machine hangs, its console names the test.
    shown = ["bash", "-o", "pipefail", "-c", '"$@" | tee /dev/console', "bash", *pytest, *tests]
    with machine.boot(lab.payload, "trixie", machine.NO_INIT_SYSTEM, [emulator, *_PROCESSOR]) as guest:
        guest.sh(SET_UP_V2 + _SET_UP)
        try:
            return guest.run(in_payload(machine.PAYLOAD, shown), deadline_s)
        except RuntimeError as silence:
            return Done(tests, 1, "", str(silence))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("monitors", nargs="*", help="by default qemu, and firecracker if it is on PATH")
    parser.add_argument("--tests", action="append", help="what pytest is given; the tier's tests by default")
    parser.add_argument("--emulator", default=machine.QEMU, help="the QEMU program; see docs/microvm.md")
    args = parser.parse_args()
    if unknown := set(args.monitors) - set(monitors()):
        parser.error(f"no such monitor here: {', '.join(sorted(unknown))}")
    failed = False
    with Lab() as lab:
        for monitor, tests in itertools.product(
            args.monitors or monitors(), [args.tests] if args.tests else _ALL
        ):
            done = run_tests(lab, monitor, tests, emulator=args.emulator)
            shown = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
            print(f"{monitor}, {tests[0]}: {shown}", flush=True)
            failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
