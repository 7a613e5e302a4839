"""A few of the microvm tier's tests, with real KVM. `make kvm` runs them all."""

import pytest

from support import FIRECRACKER_ABSENT

from . import kvm

pytestmark = pytest.mark.slow

# A fault in QEMU sometimes crashes or hangs a nested guest. docs/microvm.md describes it.
ATTEMPTS, ATTEMPT_SECONDS = 4, 420
# These share one microVM.
SELECTION = [
    "test_the_guest_has_a_kernel_of_its_own_with_cgroup_v2",
    "test_the_guest_cannot_have_guests_of_its_own",
    "test_the_monitor_is_confined",
    "test_calls_sessions_tools_and_files",
    "test_streaming_and_cancelling",
    "test_mounts_are_as_they_were_when_the_sandbox_opened",
]


@pytest.mark.parametrize("monitor", ["qemu", "firecracker"])
def test_the_tier_works_with_kvm(lab, monitor):
    if monitor not in kvm.monitors():
        pytest.skip(FIRECRACKER_ABSENT)
    tests = [f"tests/tiers/test_microvm.py::{name}" for name in SELECTION]
    for _ in range(ATTEMPTS):
        done = kvm.run_tests(lab, monitor, tests, ATTEMPT_SECONDS)
        if done.returncode == 0:
            break
    assert done.stdout.endswith(f"{len(SELECTION)} passed, 0 failed, 0 skipped\n"), done.stdout + done.stderr
