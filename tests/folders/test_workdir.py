"""`workdir` and `writable`, and what all three options refuse."""

import pytest

import hutch
from support import cli

needs_namespaces = pytest.mark.needs_namespaces

LOOK_AROUND = """
import os, helper
for folder in ("/mnt/data", "/mnt/data/inner", "/tmp/made", "/workspace"):
    assert "mark" not in os.listdir(folder)
    open(f"{folder}/mark", "w").close()
open("out.txt", "w").write("made")
print(os.getcwd(), __file__, helper.name, os.access("/mnt", os.W_OK))
"""
FILL = """
for name in ("/mnt/data/a", "/home/user/b"):
    with open(name, "wb") as file:
        file.write(bytes(3 << 20))
    print(name)
"""


def test_each_run_has_its_own_folders_and_they_share_disk(tier):
    writable = ["/mnt/data/", "/mnt/data/inner", "/tmp/made"]
    with tier.open(workdir="/home/user", writable=writable, disk="4m") as box:
        for _ in range(2):
            result = box.run(LOOK_AROUND, files={"helper.py": "name = 'given'"})
            assert result.stdout == "/home/user /home/user/main.py given False\n", result.stderr
            assert result.files == {"out.txt": b"made"}
        result = box.run(FILL)
        assert (result.stdout, result.limits_hit) == ("/mnt/data/a\n", ["disk"])
        with box.session() as s:
            s.write_file("/home/user/note", "hello")
            s.write_file("/workspace/note", "elsewhere")
            assert s.exec("pwd; cat note").stdout == "/home/user\nhello"
            assert (s.list_files(), s.list_files("/workspace")) == (["note"], ["note"])
            assert s.read_file("/workspace/note") == b"elsewhere"


@needs_namespaces
def test_the_flags(project):
    code = "import os; open('/mnt/data/a', 'w'); open('app.py', 'a'); print(os.getcwd(), os.listdir('deep'))"
    flags = ["--overlay", "project:/repo", "--workdir", "/repo/src", "--writable", "/mnt/data"]
    assert cli("run", *flags, "-c", code, cwd=project.parent).stdout == "/repo/src ['util.py']\n"
    assert "/mnt/data/a" in cli("run", *flags[:4], "-c", code, cwd=project.parent).stderr


@needs_namespaces
def test_an_interpreter_shows_through_a_writable_folder():
    top = "/" + hutch.run("import sys; print(sys.base_prefix)").stdout.split("/")[1].strip()
    folder = {"/usr": "/usr/src/app", "/home": "/home/user"}.get(top, top)
    assert hutch.run(f"import decimal; open('{folder}/a', 'w')", writable=[folder]).ok


@needs_namespaces
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workdir": "data"}, "workdir: .* plain absolute path"),
        ({"workdir": "/"}, "workdir: .* plain absolute path"),
        ({"workdir": "/a/../b"}, "workdir: .* plain absolute path"),
        ({"workdir": "/" + "a" * 300}, "at most 255 bytes"),
        ({"workdir": "/proc/x"}, "workdir: .* folder that hutch needs"),
        ({"writable": ["/a//b"]}, "writable: .* plain absolute path"),
        ({"writable": ["/etc"]}, "writable: .* folder that hutch needs"),
        ({"writable": ["/home"]}, "would cover the guest's home"),
        ({"writable": ["/usr"]}, "would cover /usr/bin"),
        ({"writable": ["/usr/lib/x"]}, "is in the read-only folder /usr/lib"),
        ({"writable": [f"/f{number}" for number in range(17)]}, "more than 16"),
        ({"writable": ["/data/x"], "mounts": {".": "/data"}}, "would cover the guest's writable space"),
        ({"overlays": {"absent": "/a"}}, "overlays: cannot open .*absent"),
        ({"overlays": {"README": "/a"}}, "is not a folder"),
        ({"overlays": {".": "a"}}, "HOST:GUEST"),
        ({"overlays": {".": "/"}}, "plain absolute path"),
        ({"overlays": {".": "/hutch/a"}}, "folder that hutch needs"),
        ({"overlays": {".": "/a", "src": "/a/b"}}, "overlap"),
        ({"overlays": {".": "/a"}, "mounts": {"README": "/a/b"}}, "only a folder can be mounted"),
        ({"overlays": {".": "/a"}, "workdir": "/a/README"}, "cannot make the folder /a/README"),
    ],
)
def test_a_wrong_folder_is_refused(options, message, project, monkeypatch):
    monkeypatch.chdir(project)
    with pytest.raises(hutch.OptionError, match=message):
        hutch.Sandbox(**options).close()


@pytest.mark.parametrize("isolation", ["landlock", "wasm"])
@pytest.mark.parametrize("option", [{"workdir": "/a"}, {"writable": ["/a"]}, {"overlays": {".": "/a"}}])
def test_tiers_with_no_mounts_refuse(isolation, option):
    with pytest.raises(hutch.OptionError, match=f"{next(iter(option))} cannot be used with {isolation}"):
        hutch.Sandbox(isolation=isolation, **option)
