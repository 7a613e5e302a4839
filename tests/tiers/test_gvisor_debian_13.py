"""Most of the containment suite, on Debian 13's runsc. The shared suites use the one that is installed."""

import subprocess
import sys

import pytest

from support import ROOT
from support.tiers import gvisor

pytestmark = pytest.mark.slow
PARTS = ("exhaustion", "hidden_memory", "host", "listeners", "other_runs", "quotas", "system_calls")


def test_guests_are_contained():
    files = [f"tests/containment/test_{part}.py" for part in PARTS]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--no-skips", "-k", "gvisor", *files]
    with gvisor.using("trixie"):
        assert gvisor.release() >= gvisor.SEPARATE_CGROUPS
        done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
