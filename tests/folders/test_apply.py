"""`Changes.apply`: what it refuses, and what it leaves alone."""

import errno
import os
import shutil

import pytest

import hutch
from folders.trees import EDITS, edited_outside, git, kinds, shell, snapshot

pytestmark = pytest.mark.needs_namespaces


@pytest.mark.parametrize("listed_first", [False, True])
@pytest.mark.parametrize(
    ("guest", "host", "path"),
    [
        ("echo guest >> README", lambda top: (top / "README").write_text("host"), "README"),
        ("echo guest >> README", lambda top: (top / "README").chmod(0o600), "README"),
        ("echo guest >> README", lambda top: (top / "README").unlink(), "README"),
        ("rm README", lambda top: (top / "README").write_text("host"), "README"),
        ("echo guest > new", lambda top: (top / "new").write_text("host"), "new"),
        ("echo guest >> docs/a.txt", lambda top: shutil.rmtree(top / "docs"), "docs/a.txt"),
        ("rm -r old; echo guest > old", lambda top: (top / "old/new").write_text("host"), "old"),
    ],
)
def test_what_the_host_changed_meanwhile_is_refused(guest, host, path, listed_first, session, project):
    shell(session, f"echo fine > A; {guest}")
    changes = session.changes()
    host(project)
    before = snapshot(project)
    with pytest.raises(hutch.ConflictError, match="nothing was written") as caught:
        (changes if listed_first else session.changes()).apply()
    assert [each.startswith(path) for each in caught.value.paths] == [True]
    assert snapshot(project) == before


def test_the_host_may_change_other_files(session, project):
    shell(
        session, "echo guest > docs/a.txt; echo guest > docs/new; mv plain docs/moved; test ! -e docs/later"
    )
    (project / "docs/b.txt").write_text("host")
    (project / "docs/later").write_text("host")
    session.changes().apply()
    found = {path.name: path.read_text()[:4] for path in (project / "docs").iterdir()}
    assert found == {"a.txt": "gues", "new": "gues", "moved": "no f", "b.txt": "host", "later": "host"}


def test_a_session_can_go_on_and_apply_again(tier, project):
    more = "echo again >> src/app.py; echo again >> new/empty; echo back > docs/a.txt"
    expected = edited_outside(project, EDITS + more)
    with tier.open(overlays={project: "/workspace"}) as box, box.session() as s:
        shell(s, EDITS)
        first = s.changes()
        first.apply()
        first.apply()
        shell(s, more)
        s.changes().apply()
        assert snapshot(project) == expected
        shell(s, "echo third >> src/app.py")
        (project / "src/app.py").write_text("host")
        with pytest.raises(hutch.ConflictError):
            s.changes().apply()


def test_what_was_listed_is_what_is_applied(session, project):
    shell(session, "echo reviewed > README")
    changes = session.changes()
    shell(session, "echo swapped > README; touch extra")
    changes.apply()
    assert ((project / "README").read_text(), (project / "extra").exists()) == ("reviewed\n", False)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.txt").write_text("a\n")
    before = snapshot(tmp_path / "outside")
    yield tmp_path / "outside"
    assert snapshot(tmp_path / "outside") == before


def test_links_of_the_hosts_are_replaced_and_not_followed(project, outside):
    (project / "folder").symlink_to(outside)
    (project / "file").symlink_to(outside / "a.txt")
    os.link(outside / "a.txt", project / "hard")
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        shell(
            s, "rm folder file; mkdir folder; for name in folder/a.txt file hard; do echo guest > $name; done"
        )
        s.changes().apply()
    assert {(project / name).read_text() for name in ("folder/a.txt", "file", "hard")} == {"guest\n"}


def test_a_link_that_one_session_applied_does_not_redirect_another(project, outside):
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as a, box.session() as b:
        shell(a, f"rm -r docs; ln -s {outside} docs")
        shell(b, "echo guest > docs/a.txt; echo guest > docs/new")
        through_the_link = b.changes()
        a.changes().apply()
    assert os.readlink(project / "docs") == str(outside)
    with pytest.raises(hutch.ConflictError, match="'docs' is a link"):
        through_the_link.apply()


GIT_NAMES = [
    ".GIT",
    "src/.git",
    "src/deep/.gIt",
    ".git.",
    ".git ",
    "git~1",
    ".g\u200cit",
    ".git:x",
    "a\\.git",
]


def test_git_folders_are_left_alone(session, project):
    before = snapshot(project)
    for name in (".git", *GIT_NAMES):
        session.write_file(f"{name}/hooks/pre-commit", "echo owned")
    shell(session, "rm .git/HEAD; echo 'gitdir: ../old' > docs/.git; ln -s ../src old/.git; touch .gitignore")
    changes = session.changes()
    assert kinds(changes) == {".gitignore": "added"}
    changes.apply()
    assert snapshot(project).keys() - before.keys() == {".gitignore"}
    assert before.items() <= snapshot(project).items()


def test_git_is_applied_when_asked(session, project):
    shell(session, "echo four >> README; git -c user.name=a -c user.email=a@b commit -qam second")
    changes = session.changes(include_git=True)
    assert ".git/index" in kinds(changes)
    assert changes.diff() == session.changes().diff()
    changes.apply()
    assert git(project, "log", "--format=%s") == b"second\nfirst\n"
    assert git(project, "status", "--short") == b""


def test_a_nested_repository_outlives_its_folder(project):
    git(project / "docs", "init", "--quiet", "--template=")
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        shell(s, "rm -r docs; echo a file > docs")
        with pytest.raises(hutch.ConflictError, match=r"would still hold '\.git'"):
            s.changes().apply()
        s.remove("docs")
        s.changes().apply()
    assert os.listdir(project / "docs") == [".git"]


@pytest.mark.parametrize("as_link", [False, True])
def test_the_folder_that_git_leads_to_is_protected(as_link, project):
    (project / ".git").rename(project / "store")
    if as_link:
        (project / ".git").symlink_to("store")
    else:
        (project / ".git").write_text("gitdir: store\n")
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        s.write_file("store/config", "owned")
        with pytest.raises(hutch.OptionError, match=r"that \.git leads to"):
            s.changes().apply()
        assert (project / "store/config").read_text() != "owned"
        s.changes(include_git=True).apply()
    assert (project / "store/config").read_text() == "owned"


def test_no_set_id_bit_and_no_new_writer(session, project):
    assert shell(session, "touch new; chmod 7777 new README; stat -c %a new") == "7777\n"
    session.changes().apply()
    assert [(project / name).stat().st_mode & 0o7777 for name in ("new", "README")] == [0o755, 0o755]


def test_a_private_file_stays_private(project):
    (project / "README").chmod(0o600)
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as session:
        shell(session, "chmod 755 README")
        session.changes().apply()
    assert (project / "README").stat().st_mode & 0o777 == 0o700


def test_a_full_disk_leaves_the_folder_as_it_was(session, project, monkeypatch):
    shell(session, EDITS)
    changes, before, synced = session.changes(), snapshot(project), []

    def fill_up(fd):
        synced.append(fd)
        if len(synced) == 3:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(OSError, match="full"):
        changes.apply()
    assert snapshot(project) == before
    changes.apply()
    assert (project / "src/app.py").read_text() == "answer = 42\n"


def test_a_change_during_the_writing_is_refused(session, project, monkeypatch):
    shell(session, "echo guest > README")
    monkeypatch.setattr(os, "fsync", lambda fd: (project / "README").write_text("host"))
    with pytest.raises(hutch.ConflictError):
        session.changes().apply()
    assert (project / "README").read_text() == "host"
    assert not list(project.glob(".hutch-*"))


def test_a_relative_folder_is_fixed_when_the_sandbox_opens(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    with hutch.Sandbox(overlays=["./docs:/workspace"]) as box, box.session(files={"new": "x"}) as s:
        monkeypatch.chdir(tmp_path)
        s.changes().apply()
    assert (project / "docs/new").read_text() == "x"
