"""Overlays through `hutch serve`."""

import pytest

import hutch
from folders.trees import EDITS, EXPECTED, copy_of, edited_outside, git, kinds, shell, snapshot
from server.serving import ALICE, Server

pytestmark = pytest.mark.needs_namespaces


@pytest.fixture
def server(project, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), f"--overlay={project}:/workspace") as serving:
        yield serving


def test_a_client_lists_and_diffs_but_cannot_apply(server, project):
    script = EDITS + "echo x > \"$(printf 'z\\377')\""
    before = snapshot(project)
    with hutch.connect(server.url, ALICE) as client, client.session() as s:
        assert len(s.changes()) == 0
        shell(s, script)
        changes = s.changes(overlay="/workspace")
    assert kinds(changes) == {**EXPECTED, "z\udcff": "added"}
    git(patched := copy_of(project, "patched"), "apply", input=changes.diff().encode())
    assert snapshot(patched) == edited_outside(project, script)
    with pytest.raises(hutch.OptionError, match="over HTTP"):
        changes.apply()
    assert snapshot(project) == before


def test_the_json(server):
    session = server.session(files={"docs/a.txt": "b"})
    old, new = ({"kind": "file", "mode": 0o644, "data_base64": data} for data in ("YQo=", "Yg=="))
    change = {"kind": "changed", "overlay": "/workspace", "path": "docs/a.txt", "old": old, "new": new}
    assert server.get(f"{session}/changes").json == {"changes": [change]}
    assert server.get(f"{session}/changes?overlay=/other").problem == (400, "option")
    assert server.get(f"{session}/changes?include_git=maybe").problem == (400, "option")


def test_a_client_cannot_choose_the_folders(server, tmp_path):
    assert server.post("/v1/run", {"code": "1"}).status == 200
    for field in ({"overlays": [f"{tmp_path}:/a"]}, {"workdir": "/a"}, {"writable": ["/a"]}):
        assert server.post("/v1/run", {"code": "1", **field}).problem == (400, "option")
