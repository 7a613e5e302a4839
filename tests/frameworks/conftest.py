import pytest

from support import ROOT


@pytest.fixture(scope="session")
def frameworks():
    """The environment of mk/frameworks.mk."""
    folder = ROOT / "build/frameworks"
    if not (folder / "installed").exists():
        pytest.skip("run `make setup-all` to install the frameworks")
    return folder
