import pytest

import hutch
from support.tiers import wasm


@pytest.fixture(scope="session")
def runtime():
    wasm.prepare()
    return wasm.runtime()


@pytest.fixture(scope="module")
def wasm_box(runtime):
    with hutch.Sandbox(isolation="wasm") as box:
        yield box
