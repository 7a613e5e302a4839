import pytest

import hutch
from folders.trees import make_project
from support.tiers import every_tier

_TIERS = [
    pytest.param(
        *each.values, id=each.id, marks=[*each.marks, *[pytest.mark.slow] * (each.id != "container")]
    )
    for each in every_tier()
    if not each.id.startswith(("landlock", "wasm"))
]


@pytest.fixture(scope="session", params=_TIERS)
def tier(request):
    """Only those that give a guest mounts of its own."""
    request.param.prepare()
    return request.param


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture
def session(project):
    with hutch.Sandbox(overlays={project: "/workspace"}, warm=False, disk="8m") as box, box.session() as s:
        yield s
