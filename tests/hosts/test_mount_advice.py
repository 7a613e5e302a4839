"""A folder that cannot be mounted: the error names the cause."""

import os
import subprocess

import pytest

from support import HUTCH

pytestmark = pytest.mark.slow

# The inner mount makes overlayfs answer EINVAL, as Linux before 5.19 does for an id-mapped folder.
SCRIPT = 'mkdir "$1/inner"; mount -t tmpfs tmpfs "$1/inner"; shift; exec "$@"'
OLD_KERNEL = ["setarch", "--uname-2.6"]


@pytest.mark.parametrize(
    ("mode", "prefix", "cause"),
    [(0o700, OLD_KERNEL, "Linux 5.19"), (0o755, OLD_KERNEL, "no other mount"), (0o700, [], "no other mount")],
    ids=["private, old kernel", "public, old kernel", "private"],
)
def test_the_advice_names_one_cause(tmp_path, mode, prefix, cause):
    if os.geteuid() != 0:
        pytest.skip("only root's mounts are id-mapped")
    tmp_path.chmod(mode)
    run = [HUTCH, "run", "--mount", f"{tmp_path}:/data", "-c", "pass"]
    command = ["unshare", "--mount", "sh", "-ec", SCRIPT, "sh", tmp_path, *prefix, *run]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert done.returncode == 125
    assert [each for each in ("Linux 5.19", "no other mount") if each in done.stderr] == [cause], done.stderr
