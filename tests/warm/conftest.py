import sys

import pytest

import hutch
from warm.twins import Twins, without_packages


@pytest.fixture(scope="package")
def standard(tmp_path_factory):
    """With the whole of the standard library's list warm."""
    with hutch.Sandbox() as box:
        yield Twins(box, without_packages(sys.executable, tmp_path_factory.mktemp("plain")), "asyncio")


@pytest.fixture(scope="package")
def scientific():
    with hutch.Sandbox(site_packages=True, memory="2g") as box:
        yield Twins(box, sys.executable, "seaborn", "sklearn", "sympy")
