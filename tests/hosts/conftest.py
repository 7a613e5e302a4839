import os
import shutil

import pytest

from .catalog import Lab


@pytest.fixture(scope="package")
def lab():
    if os.geteuid() != 0:
        pytest.skip("only root can set up the other hosts")
    for program in ("qemu-system-x86_64", "crun", "mmdebstrap", "sfdisk"):
        if not shutil.which(program):
            pytest.skip(f"{program} is missing: see requirements/hosts.apt")
    with Lab() as opened:
        yield opened
