import contextlib
import os
import re
import shutil
import subprocess

import pytest

from support import debian

from . import Tier

# The first releases that behave so.
ABSTRACT_SOCKETS = 20231016
SEPARATE_CGROUPS = 20231218


def release():
    """The date of the runsc that hutch would use, or 0 if there is none. A build from source has no date."""
    runsc = os.environ.get("HUTCH_RUNSC") or shutil.which("runsc")
    if not runsc:
        return 0
    date = re.search(r"20\d{6}", subprocess.check_output([runsc, "--version"], text=True))
    return int(date[0]) if date else 99999999


@contextlib.contextmanager
def using(source):
    """`source` is "installed", or a Debian release."""
    with pytest.MonkeyPatch.context() as patch:
        if source != "installed":
            patch.setenv("HUTCH_RUNSC", str(debian.unpacked(source, "runsc") / "usr/bin/runsc"))
        yield


# docs/gvisor.md gives the reason for each.
DIFFERENCES = {
    "hogs:inodes": ("memory_limit", ["memory", "disk"]),
    # These cannot be made, or listed, even by their own run.
    **({"traces:abstract_socket": "OSError"} if release() < ABSTRACT_SOCKETS else {}),
    "traces:terminal": "refused",
    "locks_in_a_mount_are_not_shared": ("refused", "refused"),
    "quotas:signals": "refused",
}

TIERS = [Tier("gvisor", {"isolation": "gvisor"}, slow=True, patience=4, differences=DIFFERENCES)]
