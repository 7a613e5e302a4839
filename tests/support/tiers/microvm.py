import os
from pathlib import Path

from support import cache_folder, cli

from . import Tier

# HUTCH_TEST_KVM=qemu or firecracker runs this tier's tests on this machine's /dev/kvm, with that monitor.
KVM_MONITOR = os.environ.get("HUTCH_TEST_KVM")
USES_FIRECRACKER = KVM_MONITOR == "firecracker"
KERNEL_RECORD = "microvm/firecracker/kernel.json" if USES_FIRECRACKER else "microvm/kernel.json"


def prepare():
    """The kernel and the disks take long to make, so every HUTCH_HOME of the tests shares them."""
    with cache_folder("microvm-home") as kept:
        if not (kept / KERNEL_RECORD).exists():
            name = "firecracker" if USES_FIRECRACKER else "microvm"
            done = cli("setup", name, env={**os.environ, "HUTCH_HOME": str(kept)}, timeout=600)
            assert done.returncode == 0, done.stderr
    link = Path(os.environ["HUTCH_HOME"], "microvm")
    if not link.exists():
        link.symlink_to(kept / "microvm")


# Under emulation a guest is tens of times slower, and is charged for the time that a busy host takes from it.
# So these cases have more time than elsewhere, and end the same.
MORE_TIME = {
    "output-before-a-timeout-is-kept": {"options": {"timeout": 5}, "status": "timeout", "stdout": "step 1\n"},
    "cpu-limit-is-named": {"options": {"cpu_time": 0.3}, "status": "cpu_limit"},
    "sleeping-is-not-cpu-time": {
        "code": "import time; time.sleep(3); print('rested')",
        "options": {"cpu_time": 2.5},
        "stdout": "rested\n",
    },
    "a-background-child-does-not-hold-the-run": {
        "code": "import subprocess; subprocess.Popen(['sleep', '200']); print('left')",
        "options": {"timeout": 100},
        "stdout": "left\n",
    },
}
_HOW = {"monitor": KVM_MONITOR, "require": ["kvm"]} if KVM_MONITOR else {"emulate": True}
MICROVM = Tier(
    "microvm",
    {"isolation": "microvm", "timeout": 300, **_HOW},
    slow=True,
    prepare=prepare,
    patience=10,
    differences=MORE_TIME,
)
TIERS = [MICROVM]
