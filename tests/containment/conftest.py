"""One suite for every tier.

A test hands what it saw to `expect`, with what is usual. A tier that ends otherwise says so in its
`differences`: under "NAME:CASE" for one case, or "NAME" for all, NAME being the test's without "test_".

A test whose probe needs a feature that the tier's guests do not have would pass on the probe's own error. The
tier lists such tests in its `lacks`, and they are left out. test_features.py checks that those features are
really absent.
"""

import secrets
import shutil
import tempfile
from pathlib import Path

import pytest


def _name_and_key(item):
    name, params = item.originalname.removeprefix("test_"), item.callspec.params
    return name, f"{name}:{params['case']}" if "case" in params else name


def _can_run(item):
    tier = item.callspec.params.get("tier") if hasattr(item, "callspec") else None
    if not tier or item.path.parent != Path(__file__).parent:
        return True
    return not any(key in keys for key in _name_and_key(item) for keys in tier.lacks.values())


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _can_run(item)])
    items[:] = filter(_can_run, items)


@pytest.fixture
def expect(request, tier):
    name, key = _name_and_key(request.node)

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
