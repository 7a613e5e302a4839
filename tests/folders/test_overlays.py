"""What a guest sees of an overlay, and what a result says about it."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import hutch
from folders.trees import EDITS, EXPECTED, copy_of, edited_outside, git, kinds, make_project, shell, snapshot

pytestmark = pytest.mark.needs_namespaces
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to other users")
USER, OTHER = 54321, 54322


def give(folder, user):
    subprocess.run(["chown", "-hR", f"{user}:{user}", folder], check=True)


def test_edit_list_diff_and_apply(tier, project):
    before, expected = snapshot(project), edited_outside(project, EDITS)
    with tier.open(overlays={project: "/workspace"}) as box:
        with box.session() as s, box.session() as other:
            assert len(s.changes()) == 0
            shell(s, EDITS)
            changes = s.changes()
            assert shell(other, "cat src/app.py") == "answer = 41\n"
            assert len(other.changes()) == 0
        assert list(kinds(changes).items()) == list(EXPECTED.items())
        assert snapshot(project) == before
    git(patched := copy_of(project, "patched"), "apply", input=changes.diff().encode())
    changes.apply()
    assert snapshot(project) == snapshot(patched) == expected


def test_files_in_and_out(tier, project):
    with tier.open(overlays={project: "/workspace"}) as box, box.session(files={"tool.sh": "new"}) as s:
        assert s.run("from src import app; app.answer").files == {}
        assert (s.read_file("tool.sh"), s.stat("tool.sh").mode & 0o777) == (b"new", 0o755)
        s.write_file("src/deep/util.py", "written")
        assert s.read_file("src/deep/util.py") == b"written"
        assert s.read_file("/workspace/docs/a.txt") == b"a\n"
        result = s.run("import os; os.remove('plain'); open('README', 'a').write('four')")
        assert (result.files, result.truncated) == ({"README": b"one\ntwo\nthree\nfour"}, False)
        s.rename("docs", "manual")
        listed = [path for path in s.list_files() if not path.startswith((".git/", "src/"))]
        assert listed == ["README", "logo.bin", "manual/a.txt", "manual/b.txt", "old/x", "tool.sh"]


def test_writes_count_against_disk_and_the_hosts_files_do_not(tier, project):
    (project / "large").write_bytes(bytes(3 << 20))
    with tier.open(overlays={project: "/workspace"}, disk="2m") as box:
        assert box.run("print(len(open('large', 'rb').read()))").stdout == f"{3 << 20}\n"
        for code in ("open('new', 'wb').write(bytes(3 << 20))", "open('large', 'ab').write(b'x')"):
            assert "No space left" in box.run(code).stderr


REACH = """
import os, socket
def attempt(act):
    try:
        act()
        return "reached"
    except OSError:
        return "refused"
print(attempt(lambda: socket.socket(socket.AF_UNIX).connect("socket")))
print(attempt(lambda: os.write(os.open("fifo", os.O_WRONLY | os.O_NONBLOCK), b"x")))
print(attempt(lambda: open("out").read()))
"""


def test_sockets_fifos_and_links_in_an_overlay_lead_nowhere(tier, project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    (tmp_path / "decoy").write_text("secret")
    (project / "out").symlink_to(tmp_path / "decoy")
    os.mkfifo("fifo")
    with socket.socket(socket.AF_UNIX) as listener, open(os.open("fifo", os.O_RDWR), "rb"):
        listener.bind("socket")
        listener.listen()
        assert subprocess.check_output(["python3", "-c", REACH], text=True) == "reached\n" * 3
        with tier.open(overlays={project: "/workspace"}) as box:
            assert box.run(REACH).stdout == "refused\n" * 3


def test_git_works_and_its_folder_is_no_change(session):
    assert shell(session, "git status --short") == ""
    shell(session, "echo four >> README; git mv plain moved")
    assert shell(session, "git status --short") == " M README\nR  plain -> moved\n"
    assert shell(session, "git diff").endswith(" three\n+four\n")
    shell(session, "git -c user.name=a -c user.email=a@b commit -qam second")
    assert kinds(session.changes()) == {"README": "changed", "moved": "added", "plain": "removed"}


def test_a_run_does_not_hide_the_folders_own_main(project):
    (project / "main.py").write_text("name = 'the project'")
    assert (
        hutch.run("import main; print(main.name)", overlays={project: "/workspace"}).stdout == "the project\n"
    )


@pytest.mark.parametrize(
    ("target", "workdir", "written", "listed"),
    [
        ("/workspace/repo", "/workspace", "repo/src/new", "repo/README"),
        ("/repo", "/repo/src", "new", "app.py"),
    ],
)
def test_the_workdir_may_be_above_or_inside(target, workdir, written, listed, project):
    with hutch.Sandbox(overlays={project: target}, workdir=workdir) as box, box.session() as s:
        assert (s.run("1").files, s.run("1").truncated) == ({}, False)
        assert s.run(f"open('{target}/src/new', 'w').write('x')").files == {written: b"x"}
        assert {written, listed} <= set(s.list_files())
        assert list(s.changes()) == [hutch.Change("src/new", "added", target)]


def test_a_mount_inside_an_overlay_is_no_change(project):
    options = {"overlays": {project: "/workspace"}, "mounts": {project / "docs": "/workspace/data"}}
    with hutch.Sandbox(**options) as box, box.session() as s:
        result = s.run("open('data/a.txt').read()")
        assert (result.value, result.files, len(s.changes())) == ("a\n", {}, 0)


def test_nothing_reads_the_part_that_the_guest_left_alone(project):
    """Walking this would pass the bounds on depth, which `truncated` and `changes` would report."""
    (project / "src" / "/".join("d" * 100)).mkdir(parents=True)
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        result = s.run("open('src/new', 'w').close()")
        assert (result.files, result.truncated) == ({"src/new": b""}, False)
        assert kinds(s.changes()) == {"src/new": "added"}
        assert s.run(f"import os; os.makedirs('src/{'/'.join('e' * 100)}')").truncated


def test_a_later_session_sees_what_was_applied(project):
    with hutch.Sandbox(overlays={project: "/workspace"}) as box:
        for number in range(4):
            with box.session() as s:
                shell(s, f"echo {number} >> docs/a.txt")
                s.changes().apply()
    assert (project / "docs/a.txt").read_text() == "a\n0\n1\n2\n3\n"


@needs_root
def test_files_of_several_owners(tier, project):
    give(project, USER)
    for name in ("src", "docs", "link", "plain"):
        give(project / name, OTHER)
    (project / "secret").write_text("not for the guest")
    (project / "secret").chmod(0o600)
    with tier.open(overlays={project: "/workspace"}) as box, box.session() as s:
        assert s.exec("chmod +r secret; cat secret").stdout == ""
        shell(s, EDITS + "mv src/deep/util.py src/moved.py")
        changes = s.changes()
    assert kinds(changes) == {**EXPECTED, "src/deep/util.py": "removed", "src/moved.py": "added"}
    changes.apply()
    owners = [(project / name).lstat().st_uid for name in ("plain", "src/moved.py", "new", "new/empty")]
    assert owners == [OTHER, OTHER, USER, USER]


@needs_root
def test_other_owners_files_must_fit(project):
    (project / "large").write_bytes(bytes(2 << 20))
    give(project / "large", OTHER)
    hutch.Sandbox(overlays={project: "/workspace"}, disk="3m").close()
    with pytest.raises(hutch.OptionError, match=r"another user or group .* raise disk"):
        hutch.Sandbox(overlays={project: "/workspace"}, disk="1m")


AS_A_USER = """
import hutch, sys
with hutch.Sandbox(overlays={"project": "/workspace"}) as box, box.session() as s:
    done = s.exec(["sh", "-ec", sys.argv[1] + "git status --short; chmod 0 new/empty new/er new ."])
    assert done.ok and " M src/app.py" in done.stdout, done
    changes = s.changes()
    print(*(change.path for change in changes), sep=",")
    try:
        changes.apply()
    except hutch.ConflictError as error:
        print(error)
"""


@needs_root
@pytest.mark.parametrize("owner", [USER, OTHER], ids=["own", "another's"])
def test_an_ordinary_user(owner):
    """The tests' own interpreter and packages may be closed to other users, so this one gets a copy."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(Path(hutch.__file__).parent, Path(name, "hutch"))
        project = make_project(Path(name, "project"))
        give(name, USER)
        give(project, owner)
        who = {"user": USER, "group": USER, "extra_groups": [], "env": {"PATH": "/usr/bin:/bin"}}
        command = ["/usr/bin/python3", "-c", AS_A_USER, EDITS]
        listed, *refusal = subprocess.check_output(command, cwd=name, text=True, **who).splitlines()
        assert listed == ",".join(EXPECTED)
        assert (project / "src/app.py").read_text() == f"answer = {42 if owner == USER else 41}\n"
        assert ["not writable" in line for line in refusal] == [True] * (owner != USER)
