"""`hutch setup wasm`, the scanner's view of it, and what is said when it is missing or wrong."""

import json
import shutil
import tempfile

import pytest

import hutch
from hutch._tiers import wasm
from support import ROOT, cli


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HUTCH_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def fake_node(tmp_path):
    def make(version):
        path = tmp_path / "node"
        path.write_text(f"#!/bin/sh\necho '{json.dumps([str(path), version, []])}'\n")
        path.chmod(0o755)
        return path

    return make


def test_every_pin_names_the_same_pyodide():
    locked = json.loads((ROOT / "web/package-lock.json").read_text())["packages"]["node_modules/pyodide"]
    assert (locked["version"], locked["integrity"]) == (wasm._PYODIDE, f"sha512-{wasm._SHA512}")
    assert f'PYODIDE_VERSION "{wasm._PYODIDE}"' in (ROOT / "src/wasm/wasm.c").read_text()


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (None, "run `hutch setup wasm`"),
        ("[", "run `hutch setup wasm`"),
        ('{"format": 1, "pyodide": "0.1"}', "does not hold Pyodide"),
        ('{"format": 2}', "made by a newer hutch"),
        (json.dumps({"format": 1, "pyodide": wasm._PYODIDE, "node": "/gone"}), "no longer at /gone"),
    ],
)
def test_a_missing_or_wrong_installation_is_explained(home, manifest, advice):
    if manifest:
        (home / "wasm").mkdir()
        (home / "wasm/runtime.json").write_text(manifest)
    with pytest.raises(hutch.UnavailableError, match=advice), hutch.Sandbox(isolation="wasm") as box:
        box.run("")


@pytest.mark.parametrize("option", [{"python": "python3"}, {"site_packages": True}, {"rootfs": "/"}])
def test_options_that_mean_nothing_here_are_refused(option):
    with pytest.raises(hutch.OptionError, match=f"{next(iter(option))} cannot be used with wasm"):
        hutch.Sandbox(isolation="wasm", **option).run("")


def test_another_archive_is_refused_and_nothing_is_installed(home, fake_node):
    (home / "other.tgz").write_bytes(b"other")
    done = cli("setup", "wasm", "--node", fake_node("22.0.0"), "--from", home / "other.tgz")
    assert done.returncode == 125
    assert "SHA-512 differs" in done.stderr
    assert not (home / "wasm").exists()
    assert wasm.components() == []


def test_a_missing_or_old_node_is_refused(home, fake_node):
    assert "there is no program /gone" in cli("setup", "wasm", "--node", "/gone").stderr
    assert "is Node.js 16.1.0" in cli("setup", "wasm", "--node", fake_node("16.1.0")).stderr


@pytest.mark.slow
def test_the_sbom_lists_pyodide_and_node(runtime):
    done = cli("image", "sbom", "--isolation", "wasm")
    names = {component["name"] for component in json.loads(done.stdout)["components"]}
    assert "pyodide" in names
    assert names & {"node", "nodejs"}


@pytest.mark.slow
def test_a_snapshot_of_another_agent_still_serves_and_a_short_one_is_explained(runtime, home):
    shutil.copytree(runtime, home / "wasm")
    snapshot = home / "wasm/snapshot"
    data = snapshot.read_bytes()
    # As if an earlier hutch had had other sources and another name for the guest's folder.
    assert b'WORKSPACE = "/workspace"' in data
    snapshot.write_bytes(
        data.replace(b"/workspace\0", b"/workspacf\0").replace(b'E = "/workspace"', b'E = "/workspacf"')
    )
    assert cli("run", "--isolation", "wasm", "-c", "print(__file__)").stdout.startswith("/workspace/")
    snapshot.write_bytes(data[:-1])
    assert "the snapshot is cut short" in cli("run", "--isolation", "wasm", "-c", "").stderr


@pytest.mark.slow
def test_node_may_live_where_the_guest_has_scratch_space(runtime, home):
    shutil.copytree(runtime, home / "wasm")
    manifest = json.loads((runtime / "runtime.json").read_text())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        manifest["node"] = shutil.copy(manifest["node"], folder)
        (home / "wasm/runtime.json").write_text(json.dumps(manifest))
        done = cli("run", "--isolation", "wasm", "-c", "print(6 * 7)")
    assert done.stdout == "42\n", done.stderr
