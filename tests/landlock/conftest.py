import pytest

import hutch
from containment.conftest import decoy_file, decoys, secret  # noqa: F401 - fixtures


@pytest.fixture(scope="package")
def landlock_box():
    with hutch.Sandbox(isolation="landlock", concurrency=2) as box:
        yield box
