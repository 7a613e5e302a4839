"""Images built with --from on a copy of python:3.12-slim's layout, from a registry on loopback."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
import tomli

import hutch
from hutch import image
from hutch.image import _root
from image import slim
from image.containers import ENVIRONMENT, Layout, file, link, only_loopback, registry, skopeo_copy, tar
from image.rootfs import can_be_made
from support import cli as run_hutch
from support.images import HIGH, export, record, serve, wheel
from support.tiers import gvisor, microvm

pytestmark = pytest.mark.slow

LOOK_AROUND = """
import a, json, os, pip, sqlite3, ssl, subprocess, sys
print(sys.version_info[:2], sys.base_prefix, a.VERSION)
print(*(os.path.exists(module.__cached__) for module in (a, json, pip)), json.dumps.__code__.co_filename)
print(os.environ["PYTHON_VERSION"], os.environ["PATH"].split(":")[:2], os.environ["HOME"])
print(os.path.exists("/usr/bin/python3"), os.path.exists("/usr/bin/gcc"), os.access("/usr/local", os.W_OK))
print(subprocess.getoutput("python -c 'import a, pip; print(a.VERSION)'; dpkg --print-foreign-architectures"))
"""
SEEN = """\
(3, 12) /usr/local 1
True True True /usr/local/lib/python3.12/json/__init__.py
3.12 ['/hutch/bin', '/usr/local/bin'] /home/guest
False False False
1
"""


@pytest.fixture(scope="module")
def folder():
    """Unlike pytest's own, other users can read it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def world(folder):
    """The registry, and one image built from it by the command line."""
    if not can_be_made():
        pytest.skip("making a root file system needs root and debootstrap")
    layout = Layout(folder / "layout")
    layers = slim.add_layers(layout)
    made = layout.image(layers, slim.ENV)
    layout.name(slim=slim.add_index(layout, made))
    wheel(folder / "wheels", "a", "1")
    with registry(folder) as host:
        name = f"{host}/library/python:3.12-slim"
        with only_loopback(folder):
            skopeo_copy("--all", f"oci:{layout.path}", f"docker://{name}")
            build = ["image", "build", "slim", "a", "--from", name, "--no-index", "-f", folder / "wheels"]
            done = run_hutch(
                *build, env={**os.environ, "HUTCH_HOME": str(folder / "home")}, timeout=600, umask=0o77
            )
        assert done.returncode == 0, done.stderr
        built = image.show(folder / "home/images/slim")
        yield types.SimpleNamespace(
            folder=folder, name=name, layout=layout, layers=layers, made=made, built=built
        )


@pytest.fixture
def builds(world, tmp_path):
    with only_loopback(tmp_path):
        yield
    shutil.rmtree(tmp_path / "home", ignore_errors=True)


@pytest.mark.parametrize(
    "other", [None, *gvisor.TIERS, *microvm.TIERS], ids=["container", "gvisor", "microvm"]
)
def test_each_tier_runs_it(world, home, other):
    home.mkdir()
    if other:
        other.prepare()
    with hutch.Sandbox(image=world.built.path, **(other.options if other else {})) as box:
        result = box.run(LOOK_AROUND, timeout=300)
    assert result.stdout == SEEN, result.stderr
    assert result.sandbox.image_digest == world.built.digest


@pytest.mark.parametrize("isolation", ["wasm", "landlock"])
def test_the_other_tiers_refuse_it(world, isolation):
    with pytest.raises(hutch.OptionError, match=f"cannot be used with {isolation} isolation"):
        hutch.run("pass", image=world.built.path, isolation=isolation)


def test_the_agents_helper_needs_nothing_that_musl_lacks(box, tmp_path):
    """Alpine's images have musl. Its loader lists each symbol that it cannot find."""
    helper = box.run("import _hutch._native as n, shutil; shutil.copy(n.__file__, 'copy')").files["copy"]
    (tmp_path / "helper.so").write_bytes(helper)
    command = [f"/lib/ld-musl-{os.uname().machine}.so.1", "--list", tmp_path / "helper.so"]
    missing = re.findall(
        r"(\w+): symbol not found", subprocess.run(command, capture_output=True, text=True).stderr
    )
    assert "PyModuleDef_Init" in missing
    assert [name for name in missing if not name.startswith(("Py", "_Py"))] == []


def test_the_callers_variables_come_before_the_images(world):
    code = "import os; print(os.environ['PYTHON_VERSION'], os.environ['LANG'])"
    with hutch.Sandbox(image=world.built.path, env={"LANG": "C"}) as box:
        assert box.run(code).stdout == box.run(code, cpus=2).stdout == "3.12 C\n"
        assert box.run(code, env={"PYTHON_VERSION": "mine"}).stdout == "mine C\n"


def test_it_is_pinned_and_described(world, cli):
    base, image_id = world.built.base, world.layout.read(world.made)["config"]["digest"]
    assert (base.digest, base.image_id) == (world.made["digest"], image_id)
    assert tomli.loads(world.built.lock.read_text())["tool"]["hutch"]["base"] == {
        "format": 1,
        "reference": world.name,
        "digest": base.digest,
        "image-id": image_id,
        "python": "/usr/local/bin/python3",
    }
    assert f"{world.name} ({base.digest})" in cli("show", world.built.path)[1]
    assert json.loads(cli("show", world.built.path, "--json")[1]) == world.built.to_json()
    assert world.built.to_json()["format"] == 2
    parts = {"image.json", "manifest.json", "pylock.toml", "rootfs", "site-packages"}
    assert set(os.listdir(world.built.path)) == parts
    assert image.verify(world.built.path) == []


def test_a_rebuild_gets_the_same_image_after_the_tag_has_moved(world, builds):
    moved = Layout(Path("moved"))
    moved.name(latest=moved.image([moved.layer(tar(file("other")))]))
    skopeo_copy("oci:moved", f"docker://{world.name}")
    with pytest.raises(hutch.OptionError, match="no python3"):
        image.build("again", from_=world.name)
    assert image.build("again", lock=world.built.lock).digest == world.built.digest
    with pytest.raises(image.BuildError, match=f"and the lock has {world.built.base.image_id}"):
        image.build("again", lock=world.built.lock, from_="oci:moved")


def test_a_saved_file_can_stand_in_for_the_registry(world, builds):
    skopeo_copy(f"oci:{world.layout.path}:slim", "docker-archive:saved.tar:localhost/python:slim")
    only_pypi = export(Path("osv.zip"), record("X-1", "other"))
    built = image.build("again", lock=world.built.lock, from_="docker-archive:saved.tar", db=only_pypi)
    os.remove("saved.tar")
    assert (built.digest, built.scanned) == (world.built.digest, False)


def test_all_that_it_came_with_is_scanned(world, builds, tmp_path):
    db = export(
        tmp_path / "osv.zip",
        record("D-libc", "glibc", "99", ecosystem="Debian:12", cvss=HIGH),
        record("D-fixed", "bash", "0.1", ecosystem="Debian:12"),
        record("D-removed", "python3.11", ecosystem="Debian:12"),
        record("B-python", "python", "3.13.0", ecosystem="Bitnami"),
        record("P-pip", "pip", "999"),
    )
    findings = {(f.package.kind, f.id) for f in image.scan(world.built.path, db=db).findings}
    assert findings == {("system", "D-libc"), ("interpreter", "B-python"), ("python", "P-pip")}
    assert {"a", "pip", "glibc", "cpython"} <= {c["name"] for c in image.sbom(world.built.path)["components"]}
    with pytest.raises(image.PolicyError) as refusal:
        image.build("box", from_=f"oci:{world.layout.path}:slim", db=db, policy=image.Policy(deny=["pip"]))
    for words in ("D-libc", "B-python", "P-pip", "pip is denied (it is in the base)"):
        assert words in str(refusal.value)
    assert image.list_images() == []


def test_update_db_fetches_what_the_base_needs(world, home, tmp_path, monkeypatch):
    monkeypatch.setattr(_root, "HOST", tmp_path / "no-packages")
    for name in ("PyPI", "Debian", "Bitnami", "Linux"):
        export(tmp_path / f"mirror/{name}/all.zip", record("X-1", "other"))
    with serve(tmp_path / "mirror") as url:
        assert "Debian" not in {path.parent.name for path in image.update_db(url=url)}
        (home / "images").mkdir()
        (home / "images/slim").symlink_to(world.built.path)
        assert {"Debian", "Bitnami"} <= {path.parent.name for path in image.update_db(url=url)}


def test_an_application_in_a_virtual_environment_with_traps(world, builds, tmp_path):
    decoy = tmp_path / "decoy"
    (decoy / "host-1.dist-info").mkdir(parents=True)
    (decoy / "host-1.dist-info/METADATA").write_text("Name: host\nVersion: 1\n")
    site = "app/.venv/lib/python3.12/site-packages"
    application = tar(
        file("usr/local/lib/python3.12/site-packages/.wh.pip"),
        file("usr/local/lib/python3.12/site-packages/unshared.py"),
        file("app/.env", "SECRET=1"),
        file("app/.venv/pyvenv.cfg", "home = /usr/local/bin\ninclude-system-site-packages = false\n"),
        link("app/.venv/bin/python", "/usr/local/bin/python3"),
        link("app/.venv/bin/python3", "python"),
        file("app/.venv/bin/tool", "#!/app/.venv/bin/python\nimport mine; print(mine.__name__)", mode=0o755),
        file(f"{site}/mine.py"),
        file(f"{site}/mine-2.dist-info/METADATA", "Name: mine\nVersion: 2\n"),
        file(f"{site}/a.py", "VERSION = 'of the base'"),
        file("srv/code/helper.py"),
        # Each of these would make a careless build write to the host's folder, or read from it.
        file(f"{site}/one/m.py"),
        link(f"{site}/one/__pycache__", decoy),
        file(f"{site}/two/m.py"),
        link(f"{site}/two/__pycache__/m.cpython-312.pyc", decoy / "new"),
        link(f"{site}/host-1.dist-info", decoy / "host-1.dist-info"),
        link("srv/outside", decoy),
    )
    layout = Layout(tmp_path / "layout")
    shutil.copytree(world.layout.path / "blobs", layout.path / "blobs", dirs_exist_ok=True)
    env = ["PATH=/app/.venv/bin:/usr/local/bin:/usr/bin", "PYTHONPATH=/srv/code:/srv/outside:/:/proc"]
    layout.name(app=layout.image([*world.layers, layout.layer(application)], [*env, "PYTHONOPTIMIZE=1"]))
    built = image.build("app", [str(wheel(tmp_path, "a", "1"))], from_="oci:layout", no_index=True)
    code = """
import a, helper, importlib.util, mine, os, subprocess
print(a.VERSION, __debug__, subprocess.getoutput("tool"), os.path.exists("/app/.env"))
print(importlib.util.find_spec("unshared"), *(os.path.exists(m.__cached__) for m in (mine, helper)))
"""
    with hutch.Sandbox(image="app") as box:
        result = box.run(code)
    assert result.stdout == "1 True mine False\nNone True True\n", result.stderr
    assert os.listdir(decoy) == ["host-1.dist-info"]
    assert {c["name"] for c in image.sbom("app")["components"]} & {"mine", "host"} == {"mine"}
    assert built.base.folders == ("/srv/code", "/app/.venv", f"/{site}")
    shutil.rmtree(layout.path)


def test_a_native_package_for_the_images_python(world, home):
    image.build("box", ["numpy"], from_=f"oci:{world.layout.path}")
    with hutch.Sandbox(image="box") as box:
        result = box.run("import numpy; print(numpy.arange(4).sum(), numpy.__cached__[-15:])")
    shutil.rmtree(home)
    assert result.stdout == "6 cpython-312.pyc\n", result.stderr


def test_a_session_installs_for_the_images_python(world):
    wheel(world.folder / "wheels", "b", "1", requires=["a", "absent; python_version != '3.12'"])
    with hutch.Sandbox(image=world.built.path, install=True) as box, box.session() as session:
        assert session.install("b") == {"b": "1"}
        assert session.run("import a, b").ok and session.exec("python -c 'import a, b'").ok


AS_A_USER = """
import sys, hutch, hutch.image
built = hutch.image.build("slim", lock=sys.argv[1])
with hutch.Sandbox(image="slim") as box:
    print(built.digest, box.run(sys.argv[2]).stdout, sep="\\n", end="")
hutch.image.remove("slim")
"""


def test_an_ordinary_user_gets_the_same_image(world, builds):
    """The tests' own interpreter and packages may be closed to other users, so this one gets copies."""
    user = {"user": 54323, "group": 54323, "extra_groups": []} if os.geteuid() == 0 else {}
    folder, python = world.folder / "user", "/usr/bin/python3"
    needed = [line for line in importlib.metadata.requires("hutch") if "extra ==" not in line]
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs", "--link-mode=copy"]
    subprocess.run([*install, "--python", python, "--target", folder, *needed], env=ENVIRONMENT, check=True)
    shutil.copytree(Path(hutch.__file__).parent, folder / "hutch")
    shutil.copy(world.built.lock, folder)
    for path in [folder, *folder.rglob("*")] if user else []:
        os.chown(path, user["user"], user["group"])
    kept = (
        "HTTP_PROXY",
        "HTTPS_PROXY",
    )
    env = {"PATH": "/usr/bin", "HOME": str(folder), "HUTCH_HOME": str(folder / "home")}
    env |= {name: os.environ[name] for name in kept}
    command = [python, "-c", AS_A_USER, "pylock.toml", LOOK_AROUND]
    said = subprocess.check_output(command, cwd=folder, env=env, text=True, **user)
    assert said == f"{world.built.digest}\n{SEEN}"
    assert os.listdir(folder / "home/images/.store") == []
