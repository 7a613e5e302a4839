import pytest

import hutch


@pytest.fixture(scope="module", params=[None, "none"], ids=["as-found", "no-cgroup"])
def either_box(request):
    """Without a cgroup, sessions are paused and measured by other means."""
    with hutch.Sandbox(cgroup_parent=request.param) as sandbox:
        yield sandbox


@pytest.fixture
def session(box):
    with box.session() as opened:
        yield opened
