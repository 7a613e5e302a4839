import pytest

import hutch
from clients.conftest import client, connect, make, open_local, server  # noqa: F401


@pytest.fixture(
    scope="module",
    params=[{}, pytest.param({"cgroup_parent": "none"}, marks=pytest.mark.slow)],
    ids=["default", "sampled"],
)
def box(request):
    with hutch.Sandbox(timeout=120, **request.param) as box:
        yield box


@pytest.fixture
def session(box):
    with box.session() as session:
        yield session
