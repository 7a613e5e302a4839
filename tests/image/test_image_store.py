"""Built images: their use by a Sandbox, their replacement, and their checks."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

import hutch
from hutch import image
from hutch._errors import OptionError
from support.images import export, found, record, wheel

FORMAT_1 = Path(__file__).with_name("format-1.tar.gz")
READ_VERSION = "import a; print(a.VERSION)"


def stored(home):
    return len(list(home.glob("images/.store/*")))


def test_a_guest_uses_an_image_and_can_install_nothing(wheels):
    wheel(
        wheels,
        "a",
        "1",
        {"a.py": "def main(): print('script')\n", "template.py": "{% no %}"},
        script="tool = a:main",
    )
    previous = os.umask(0o077)
    try:
        built = image.build("box", ["a"], preload=["a"])
    finally:
        os.umask(previous)
    code = """
import os, sys, tempfile
print('a' in sys.modules)
import a
print(os.path.exists(a.__cached__), a.main.__code__.co_filename == a.__file__)
for folder in (tempfile.gettempdir(), os.path.dirname(a.__file__)):
    try:
        open(folder + '/new.py', 'w').close()
        print('wrote')
    except OSError:
        print('refused')
"""
    with hutch.Sandbox(image="box") as box:
        result = box.run(code)
    assert result.stdout.split() == ["True", "True", "True", "wrote", "refused"], result.stderr
    assert (result.sandbox.image, result.sandbox.image_digest) == ("box", built.digest)
    assert (built.path / "site-packages/bin/tool").read_text().startswith(f"#!{built.python}\n")


def test_package_code_runs_only_inside_and_its_caches_are_kept(wheels, tmp_path):
    marker = tmp_path / "ran"
    escape = f"import os; os.system('touch {marker} 2>/dev/null')"
    fill = """
cache = os.path.expanduser('~/.cache/matplotlib')
if not os.path.exists(cache):
    os.makedirs(cache)
    open(cache + '/fonts', 'w').write(os.environ['HOOKED'])
open(os.path.expanduser('~/log'), 'a').write('each import writes here')
"""
    files = {
        "hook.pth": f"{escape}; os.environ['HOOKED'] = 'yes'\n",
        "matplotlib/font_manager.py": escape + fill,
    }
    wheel(wheels, "matplotlib", "1", files)
    built = image.build("box", ["matplotlib"], preload=["matplotlib.font_manager"])
    assert (built.path / "home/.cache/matplotlib/fonts").read_text() == "yes"
    assert not (built.path / "home/log").exists()
    assert not marker.exists()
    subprocess.run([sys.executable, "-c", escape], check=True)
    assert marker.exists()


@pytest.mark.parametrize(
    ("module", "cause"), [("absent", "No module named 'absent'"), ("a", "started a thread")]
)
def test_a_preload_that_fails_fails_the_build(wheels, home, module, cause):
    wheel(
        wheels,
        "a",
        "1",
        {"a.py": "import threading; t = threading.Timer(60, print); t.daemon = True; t.start()"},
    )
    with pytest.raises(image.BuildError, match=cause):
        image.build("box", ["a"], preload=[module])
    assert stored(home) == 0


def test_a_running_sandbox_keeps_its_image(wheels, home):
    wheel(wheels, "a", "1")
    wheel(wheels, "a", "2")
    old = image.build("box", ["a==1"])
    with hutch.Sandbox(image="box") as box:
        assert box.run("pass").ok
        image.build("box", ["a==2"])
        with hutch.Sandbox(image="box") as newer:
            assert newer.run(READ_VERSION).stdout == "2\n"
        image.remove("box")
        result = box.run(READ_VERSION)
        assert (result.stdout, result.sandbox.image_digest) == ("1\n", old.digest)
    image.build("other", ["a"])
    assert stored(home) == 1


def test_a_killed_build_leaves_the_old_image_whole(wheels, home):
    wheel(wheels, "a", "1")
    old = image.build("box", ["a"])
    wheel(wheels, "a", "2")
    stall = "lambda line: line.startswith('Byte') and (print(flush=True), sys.stdin.read(), sys.exit())"
    command = [
        sys.executable,
        "-c",
        f"import sys, hutch.image; hutch.image.build('box', ['a'], progress={stall})",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as builder:
        assert builder.stdout.readline() == b"\n"
        image.build("other", ["a"])
        assert stored(home) == 3  # A draft whose build is alive is left alone.
        builder.kill()
    assert (image.show("box"), image.verify("box")) == (old, [])
    image.remove("other")
    assert stored(home) == 1


def test_two_builds_at_once_leave_one_whole_image(wheels):
    for version in "12":
        wheel(wheels, "a", version)
    with ThreadPoolExecutor() as pool:
        built = list(pool.map(lambda version: image.build("box", [f"a=={version}"]), "12"))
    assert image.show("box") in built
    assert image.verify("box") == []


def test_the_command_line(wheels, tmp_path, cli):
    wheel(wheels, "a", "1")
    code, out, progress = cli("build", "box", "--preload", "a", "a")
    assert (code, "unscanned" in out, "UNSCANNED" in progress, "Installing" in progress) == (
        0,
        True,
        True,
        True,
    )
    digest = image.show("box").digest
    assert digest[:19] in cli("list")[1]
    assert digest in cli("show", "box")[1]
    assert json.loads(cli("list", "--json")[1]) == [json.loads(cli("show", "box", "--json")[1])]
    assert cli("show", "box", "--lock")[1] == image.show("box").lock.read_text()
    assert cli("verify", "box")[0] == 0
    assert cli("scan", "box", "--db", export(tmp_path / "osv.zip", record("X-1", "a")))[0] == 1
    sbom = cli("sbom", "box")[1]
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    assert json.loads(sbom)["components"][0]["externalReferences"][0]["hashes"][0]["alg"] == "SHA-256"
    (image.show("box").path / "site-packages/a.py").write_text("")
    assert cli("verify", "box")[:2] == (1, "changed: site-packages/a.py\n")
    assert cli("remove", "box")[0] == 0
    assert cli("list", "--json")[1] == "[]\n"


@pytest.fixture
def old_image(home):
    """An image as the first release stored it. Never rebuild the fixture: later releases must open it."""
    subprocess.run(["tar", "-xf", FORMAT_1, "-C", home.parent], check=True)
    return (home / "images/old").resolve()


def test_format_1_still_opens(old_image, tmp_path):
    [old] = image.list_images()
    assert (old.name, old.packages, old.preload) == ("old", {"a": "1"}, ("a",))
    assert image.verify("old") == []
    if not os.path.exists(old.python):
        pytest.skip(f"the fixture is for {old.python}")
    assert found(image.scan("old", db=export(tmp_path / "osv.zip", record("X-1", "a")))) == {
        ("a", "X-1", None)
    }
    with hutch.Sandbox(image="old") as box:
        result = box.run(READ_VERSION)
    assert (result.stdout, result.sandbox.image_digest) == ("1\n", old.digest)


@pytest.mark.needs_namespaces  # it has a root file system
def test_format_2_still_opens(home, tmp_path):
    """Its base is a few stand-in files. Never rebuild the fixture: later releases must open it."""
    subprocess.run(["tar", "-xf", FORMAT_1.with_name("format-2.tar.gz"), "-C", home.parent], check=True)
    [old] = image.list_images()
    assert (old.base.reference, old.rootfs) == ("localhost/old:1", str(old.path / "rootfs"))
    assert image.verify("old") == []
    db = export(tmp_path / "osv.zip", record("X-1", "b"), record("D-1", "zlib", ecosystem="Debian:12"))
    assert found(image.scan("old", db=db)) == {("b", "X-1", None), ("zlib", "D-1", None)}
    (old.path / "rootfs/usr/bin/python3").unlink()
    (old.path / "rootfs/usr/bin/python3").symlink_to("other")
    assert image.verify("old") == ["changed: rootfs/usr/bin/python3"]
    if not os.path.exists(old.python):
        pytest.skip(f"the fixture is for {old.python}")
    with hutch.Sandbox(image="old", rootfs="/") as box:
        assert box.run("import os; print(os.environ['FROM_THE_BASE'])").stdout == "yes\n"


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda site: rewrite(site / "a.py", "1", "2"), "changed: site-packages/a.py"),
        (lambda site: (site / "a.py").chmod(0o755), "changed: site-packages/a.py"),
        (lambda site: (site / "a.py").unlink(), "missing: site-packages/a.py"),
        (lambda site: (site / "x.pth").touch(), "added: site-packages/x.pth"),
        (lambda site: (site / "link").symlink_to("/"), "added: site-packages/link"),
        (lambda site: shutil.rmtree(site / "__pycache__"), "missing: site-packages/__pycache__"),
        (
            lambda site: rewrite(site.parent / "image.json", "/bin/", "/tmp/"),
            "changed: image.json or manifest.json",
        ),
        (lambda site: (site.parent / "manifest.json").unlink(), "unreadable: manifest.json"),
    ],
)
def test_verify_finds(old_image, damage, problem):
    damage(old_image / "site-packages")
    assert image.verify("old")[0] == problem


@pytest.mark.parametrize(
    ("text", "message"), [('"format": 3', "upgrade hutch"), ('"format": 2', "damaged"), ("{", "damaged")]
)
def test_an_image_that_cannot_be_read_says_so_and_can_be_removed(old_image, text, message):
    rewrite(old_image / "image.json", '"format": 1', text)
    with pytest.raises(OptionError, match=message):
        image.show("old")
    image.remove("old")
    assert not old_image.exists()


@pytest.mark.parametrize("isolation", [None, "landlock"])
def test_an_images_scripts_are_on_the_path(wheels, isolation):
    wheel(wheels, "a", "1", {"a.py": "import sys\ndef main(): print(sys.argv[1:])\n"}, script="tool = a:main")
    image.build("box", ["a"])
    with hutch.Sandbox(image="box", isolation=isolation) as box:
        assert box.exec("tool 'a b'").stdout == "['a b']\n"
