"""Where a build's packages may come from, and what it checks about them."""

import base64
import hashlib
import json
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import pytest
import uv

from hutch import image
from hutch._errors import OptionError
from hutch.image import BuildError, Policy, PolicyError, Waiver
from support.images import QuietFiles, serve, wheel, write_tree

WRONG = "0" * 64


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class PrivateIndex(QuietFiles):
    """An index (PEP 691) of the package `a` that wants a password. Version N is 100 / N days old."""

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter2").decode():
            return self.send_error(401)
        if not self.path.startswith("/simple/"):
            return super().do_GET()
        files = [self.describe(path) for path in Path(self.directory).glob("*.whl")]
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        return self.wfile.write(
            json.dumps({"meta": {"api-version": "1.1"}, "name": "a", "files": files}).encode()
        )

    def describe(self, path):
        uploaded = datetime.now(timezone.utc) - timedelta(days=100 / int(path.name.split("-")[1]))
        return {
            "filename": path.name,
            "url": f"/{path.name}",
            "hashes": {"sha256": sha256(path)},
            "upload-time": uploaded.isoformat(),
        }


@pytest.fixture
def index(wheels, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_NO_INDEX")
    for version in ("1", "50"):
        wheel(tmp_path / "served", "a", version)
    with serve(tmp_path / "served", PrivateIndex) as url:
        yield url.replace("//", "//me:hunter2@") + "/simple"


@pytest.mark.parametrize(
    "setting", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "pip.conf", "uv.toml", "requirements"]
)
def test_the_users_index_is_used_and_its_password_is_not_stored(index, tmp_path, monkeypatch, setting):
    files = {
        "pip.conf": {"config/pip/pip.conf": f"[global]\nindex-url = {index}\n"},
        "uv.toml": {"config/uv/uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n'},
        "requirements": {"r.txt": f"-i {index}\na\n"},
    }
    write_tree(tmp_path, {"r.txt": "a\n", **files.get(setting, {})})
    if setting not in files:
        monkeypatch.setenv(setting, index)
    built = image.build("box", requirements="r.txt")
    assert built.packages == {"a": "50"}
    assert "127.0.0.1" in built.lock.read_text()
    assert not [path for path in built.path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_minimum_age_picks_an_older_release_and_binds_a_lock_too(index):
    patient = Policy(min_release_age_days=7)
    assert image.build("old", ["a"], index_url=index, policy=patient).packages == {"a": "1"}
    waiver = Waiver(id="release-age", package="a", reason="urgent fix", expires=date(2999, 1, 1))
    young = image.build(
        "new", ["a"], index_url=index, policy=Policy(min_release_age_days=7, waivers=[waiver])
    )
    assert young.packages == {"a": "50"}
    with pytest.raises(PolicyError, match="a 50 is from"):
        image.build("new", lock=young.lock, index_url=index, policy=patient)


def test_a_lock_rebuilds_exactly(wheels, tmp_path):
    files = {"app/__init__.py": "", "app/words.py": "def f(w): return w in {'x', 'y', 'z'}\n"}
    first_wheel = wheel(wheels, "app", "1", files, requires=["dep"], script="app = app.words:f")
    wheel(wheels, "dep", "1")
    first = image.build("first", ["app"])
    assert sha256(first_wheel) in first.lock.read_text()
    wheel(wheels, "dep", "2")
    again = image.build("again", lock=first.lock)
    assert (again.packages, again.digest) == ({"app": "1", "dep": "1"}, first.digest)
    assert image.build("newer", ["app"]).digest != first.digest


def test_a_wrong_hash_names_the_file_and_keeps_the_old_image(wheels):
    path = wheel(wheels, "a", "1")
    old = image.build("box", [str(path)])
    wheel(wheels, "a", "1", {"a.py": "SWAPPED = True\n"})
    with pytest.raises(BuildError, match=r"a-1-py3-none-any\.whl, whose hash"):
        image.build("box", lock=old.lock)
    assert image.show("box") == old
    assert image.verify("box") == []
    assert "SWAPPED" in (image.build("box", [str(path)]).path / "site-packages/a.py").read_text()


def test_a_download_with_a_wrong_hash_is_named(index, tmp_path):
    lock = image.build("box", ["a==1"], index_url=index).lock.read_text()
    write_tree(
        tmp_path, {"pylock.toml": lock.replace(sha256(tmp_path / "served/a-1-py3-none-any.whl"), WRONG)}
    )
    with pytest.raises(BuildError, match=r"a-1-py3-none-any\.whl, whose hash"):
        image.build("box", lock="pylock.toml", index_url=index)


def test_hashes_in_a_requirements_file_are_enforced(wheels, tmp_path):
    right = sha256(wheel(wheels, "a", "1", requires=["dep"]))
    wheel(wheels, "dep", "1")
    good = f"a==1 --hash=sha256:{WRONG} --hash=sha256:{right}\n"
    write_tree(
        tmp_path,
        {
            "bad.txt": f"\na==1 --hash=sha256:{WRONG}\n",
            "all.txt": f"--require-hashes\n{good}",
            "good.txt": good,
        },
    )
    with pytest.raises(OptionError, match=r"bad\.txt:2: hash mismatch.*a-1-py3-none-any\.whl"):
        image.build("box", requirements="bad.txt")
    with pytest.raises(OptionError, match="no line gives a hash for dep"):
        image.build("box", requirements="all.txt")
    assert image.build("box", requirements="good.txt").packages == {"a": "1", "dep": "1"}


def test_markers_extras_and_constraints(wheels, tmp_path):
    wheel(wheels, "a", "1", requires=['dep; extra == "more"'])
    for version in "12":
        wheel(wheels, "dep", version)
    (tmp_path / "r.txt").write_bytes(
        'a[more]\r\nabsent; sys_platform == "win32"\r\n-c c.txt\r\n'.encode("utf-16")
    )
    (tmp_path / "c.txt").write_text("dep<2")
    assert image.build("box", requirements="r.txt").packages == {"a": "1", "dep": "1"}


def lock_text(source, name="a"):
    return (
        f'lock-version = "1.0"\ncreated-by = "test"\n[[packages]]\nname = "{name}"\nversion = "1"\n{source}\n'
    )


def test_another_tools_lock_with_relative_paths_and_markers(wheels, tmp_path):
    digest = sha256(wheel(wheels, "a", "1"))
    source = f'wheels = [{{path = "../wheels/a-1-py3-none-any.whl", hashes = {{sha256 = "{digest}"}}}}]'
    other = "[[packages]]\nname = 'b'\nmarker = \"sys_platform == 'win32'\"\n"
    write_tree(tmp_path, {"locks/any-name.toml": lock_text(source) + other})
    assert image.build("box", lock="locks/any-name.toml").packages == {"a": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lock_text('directory = {path = ".", editable = true}'), "wheels only"),
        (lock_text(f'sdist = {{path = "a-1.tar.gz", hashes = {{sha256 = "{WRONG}"}}}}'), "wheels only"),
        (lock_text('wheels = [{path = "a-1-py3-none-any.whl", hashes = {md5 = "00"}}]'), "no SHA-256"),
        (
            lock_text(f'wheels = [{{path = "b-1-py3-none-any.whl", hashes = {{sha256 = "{WRONG}"}}}}]'),
            "is not a 1",
        ),
        (
            lock_text(f'wheels = [{{path = "a-2-py3-none-any.whl", hashes = {{sha256 = "{WRONG}"}}}}]'),
            "is not a 1",
        ),
        ('lock-version = "2.0"', "upgrade hutch"),
        ("[project]", "not a pylock.toml"),
    ],
)
def test_a_lock_that_cannot_be_trusted_is_refused(wheels, tmp_path, text, message):
    write_tree(tmp_path, {"pylock.toml": text})
    with pytest.raises(OptionError, match=message):
        image.build("box", lock="pylock.toml")


@pytest.mark.parametrize(
    "route", ["-e ./project", "./project", "project @ {url}", "./wheels/a-1-py3-none-any.whl"]
)
def test_no_build_backend_ever_runs(wheels, tmp_path, route):
    marker = tmp_path / "ran"
    project = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": f"open({str(marker)!r}, 'w').close()\n",
    }
    url = write_tree(tmp_path / "project", project).as_uri()
    wheel(wheels, "a", "1", requires=[f"project @ {url}"])
    write_tree(tmp_path, {"r.txt": route.format(url=url)})
    with pytest.raises((OptionError, BuildError), match="wheels"):
        image.build("box", requirements="r.txt")
    assert not marker.exists()
    # The control: uv by itself runs this backend.
    subprocess.run(
        [uv.find_uv_bin(), "pip", "compile", "--offline", "--python", sys.executable, "-"],
        input=b"./project",
        capture_output=True,
    )
    assert marker.exists()


def test_a_lock_for_another_python_is_refused(wheels, tmp_path):
    wheel(wheels, "a", "1")
    text = image.build("box", ["a"]).lock.read_text()
    (tmp_path / "pylock.toml").write_text(text.replace('requires-python = ">=', 'requires-python = "<'))
    with pytest.raises(image.BuildError, match="it needs Python <3"):
        image.build("box", lock="pylock.toml")
