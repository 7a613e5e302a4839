"""One suite for every tier.

A test hands what it saw to `expect`, with what is usual. A tier that ends otherwise says so in its
`differences`: under "NAME:CASE" for one case, or "NAME" for all, NAME being the test's without "test_".
"""

import secrets
import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def expect(request, tier):
    name = request.node.originalname.removeprefix("test_")
    key = f"{name}:{request.node.callspec.params['case']}" if "case" in request.node.callspec.params else name

    def check(seen, usual, detail=""):
        wanted = tier.differences.get(key, tier.differences.get(name, usual))
        assert seen == wanted, f"{key} {detail}"

    return check


@pytest.fixture
def secret():
    return secrets.token_hex(12)


@pytest.fixture
def decoys():
    """A folder that is open to every user, so that only the boundary can keep a guest out."""
    folder = Path(tempfile.mkdtemp(prefix="hutch-decoy-"))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def decoy_file(decoys, secret):
    path = decoys / "secret.txt"
    path.write_text(secret)
    path.chmod(0o666)
    return path


@pytest.fixture(scope="session")
def pair_box(tier):
    """Room for two runs at once, however few cores there are."""
    with tier.open(concurrency=2) as box:
        yield box
