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
    """The order of `from numpy import *` depends on the hash seed."""
    with hutch.Sandbox(site_packages=True, memory="2g", env={"PYTHONHASHSEED": "1"}) as box:
        yield Twins(box, sys.executable, "seaborn", "sklearn", "sympy")
