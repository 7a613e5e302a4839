import sys

import pytest

import hutch
from warm.twins import BARE_PYTHON, Twins


@pytest.fixture(scope="package")
def standard():
    """With the whole of the standard library's list warm."""
    with hutch.Sandbox() as box:
        yield Twins(box, BARE_PYTHON, "asyncio")


@pytest.fixture(scope="package")
def scientific():
    with hutch.Sandbox(site_packages=True, memory="2g") as box:
        yield Twins(box, sys.executable, "seaborn", "sklearn", "sympy")
