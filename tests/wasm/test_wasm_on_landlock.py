"""With HUTCH_ISOLATION=landlock, the cell around WebAssembly is of that kind. Guests cannot tell."""

import json
import sys

import pytest

import hutch
from support.tiers.wasm import WASM
from wasm.test_wasm_runs import FILES

pytestmark = pytest.mark.slow


@pytest.fixture
def open_box(runtime, monkeypatch):
    monkeypatch.setenv("HUTCH_ISOLATION", "landlock")
    return WASM.open


def test_a_run_has_the_usual_folders_and_reports_both_layers(open_box):
    code = f"{FILES}\nimport getpass\nprint(__file__, getpass.getuser(), os.listdir(os.path.expanduser('~')))"
    with open_box() as box:
        result = box.run(code + "; open('/workspace/out', 'w').write(input())", stdin="given")
        assert box.run("import os; print(os.listdir('/tmp'))").stdout == "[]\n"
    assert (result.stdout, result.stderr) == (
        "Jello! /tmp/c/b ['main.py']\n/workspace/main.py guest []\n",
        "",
    )
    assert (result.files, result.sandbox.isolation) == ({"out": b"given"}, "wasm")
    assert {"wasm", "landlock", "seccomp"} <= set(result.sandbox.layers)
    assert not [layer for layer in result.sandbox.layers if "namespace" in layer]


def test_a_session_has_tools_a_mount_and_an_image(open_box, tmp_path):
    for name, text in {"data/a": "20", "image/site-packages/pure.py": "N = 2"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    manifest = {"format": 1, "name": "pure", "digest": "sha256:0", "python": sys.executable}
    (tmp_path / "image/image.json").write_text(json.dumps(manifest))
    with (
        open_box(image=str(tmp_path / "image"), mounts={tmp_path / "data": "/data"}) as box,
        box.session(tools={"double": lambda n: 2 * n}) as session,
    ):
        assert session.run("import pure; n = double(int(open('/data/a').read()))").stderr == ""
        assert session.run("n + pure.N").value == 42
        assert session.run("open('/data/a', 'w')").error.type in ("OSError", "PermissionError")
    assert (tmp_path / "data/a").read_text() == "20"


def test_limits_hold(open_box):
    hog = "import sys, time; kept = b'x' * (int(sys.argv[1]) << 20); time.sleep(int(sys.argv[2]))"
    with open_box(cgroup_parent="none", memory="64m") as box:
        assert box.run(hog, args=["16", "0"]).status == "ok"
        assert box.run(hog, args=["256", "20"]).status == "memory_limit"
        assert box.run(hog, args=["1", "20"], timeout=0.5).status == "timeout"


def test_what_wasm_cannot_do_is_still_refused(open_box):
    with pytest.raises(hutch.OptionError, match="site_packages cannot be used with wasm"):
        open_box(site_packages=True)
