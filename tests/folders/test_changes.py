"""`changes()`: its listing and its diff, also of a hostile guest."""

import asyncio
import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hutch
from folders.trees import copy_of, edited_outside, git, kinds, shell, snapshot
from hutch import _wire
from hutch._changes import lines

pytestmark = pytest.mark.needs_namespaces


def test_async(project):
    async def edit():
        async with hutch.AsyncSandbox(overlays={project: "/workspace"}) as box, box.session() as s:
            await s.write_file("README", "one\n2\nthree\n")
            return await s.changes()

    changes = asyncio.run(edit())
    assert changes.diff().endswith("--- a/README\n+++ b/README\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n")
    changes.apply()
    assert (project / "README").read_text() == "one\n2\nthree\n"


def test_they_outlast_a_limit(tier, project):
    with tier.open(overlays={project: "/workspace"}) as box, box.session(memory="64m") as s:
        shell(s, "rm -r docs; mkdir docs; ln -s a new")
        assert s.run("held = b'x' * (200 << 20)\nimport time; time.sleep(20)").session_ended
        assert kinds(s.changes()) == {"docs/a.txt": "removed", "docs/b.txt": "removed", "new": "added"}


def test_there_must_be_an_overlay(box):
    with box.session() as s, pytest.raises(hutch.OptionError, match="has no overlays"):
        s.changes()


def test_several_overlays(project):
    overlays = {project / "src": "/a", project / "docs": "/b/"}
    with hutch.Sandbox(overlays=overlays) as box, box.session() as s:
        shell(s, "echo 1 > /a/new; echo 2 > /b/new")
        assert [(each.overlay, each.path) for each in s.changes()] == [("/a", "new"), ("/b", "new")]
        with pytest.raises(hutch.OptionError, match="overlay='/a'"):
            s.changes().diff()
        with pytest.raises(hutch.OptionError, match='none at "/c"'):
            s.changes(overlay="/c")
        assert s.changes(overlay="/b").diff().endswith("+2\n")
        s.changes().apply()
    assert [(project / name / "new").read_text() for name in ("src", "docs")] == ["1\n", "2\n"]


def test_git_accepts_odd_names_and_contents(session, project):
    script = r"""
    for name in 'a"b' 'a\b' "$(printf 'a\nb')" "$(printf 'a\tb')" "$(printf 'a\377')" é 'a b/ c ' -; do
        mkdir -p "$(dirname "./$name")"; printf '%s\n' '--- a/x' '+++ b/x' '@@ -1 +1 @@' > "./$name"
    done
    printf 'caf\351\n' >> README
    rm logo.bin plain link; ln -s tool.sh plain; echo a file > link
    : > src/app.py; printf a > docs/a.txt; chmod +x docs/*; seq 5000 | gzip -n > packed
    """
    expected = edited_outside(project, script)
    shell(session, script)
    git(patched := copy_of(project, "patched"), "apply", input=session.changes().diff().encode())
    session.changes().apply()
    assert snapshot(patched) == snapshot(project) == expected


def listing(*changes, overlay="/workspace"):
    record = []
    _wire.add_field(record, "overlay", overlay.encode())
    for change in changes:
        for name, value in change.items():
            _wire.add_field(record, name, value if isinstance(value, bytes) else str(value).encode())
    return hutch.Changes({"0": b"".join(record)}, None, False)


FILE, LINK = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777
TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c\r\n", b"d", *(b"%d\n" % n for n in range(9))]))


@pytest.mark.slow
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), max_size=4))
def test_any_diff_applies(tmp_path_factory, parts):
    old, new = (b"".join(line for part in parts for line in part[0] + part[side]) for side in (1, 2))
    (path := tmp_path_factory.mktemp("diff") / "f").write_bytes(old)
    diff = listing({"path": "f", "old_mode": FILE, "old": old, "new_mode": FILE, "new": new}).diff()
    git(path.parent, "apply", "--allow-empty", input=diff.encode())
    assert path.read_bytes() == new


def test_lines_that_are_slow_to_match_count_as_replaced():
    old, new = [b"a", b"b"] * 50_000, [b"b", b"b", b"a"] * 50_000
    assert lines.Matcher().differences(old, new) == [(0, len(old), 0, len(new))]
    assert len(lines.Matcher().differences(old[:20], new[:20])) > 1


@pytest.mark.parametrize(
    "changes",
    [
        *(
            [{"path": path, "new_mode": FILE}]
            for path in ("../a", "/a", "a/./b", "a//b", "", "a\0", "a" * 256)
        ),
        *([{"path": "a", "new_mode": mode}] for mode in (stat.S_IFCHR, stat.S_IFDIR, -1, "x")),
        [{"path": "a"}],
        [{"new_mode": FILE}],
        [{"path": "a", "new_mode": FILE}] * 2,
        [{"path": "a", "new_mode": LINK}, {"path": "a/b", "new_mode": FILE}],
    ],
)
def test_a_forged_listing_is_refused(changes):
    assert len(listing({"path": "a", "new_mode": LINK}, {"path": "b/a", "new_mode": FILE})) == 2
    with pytest.raises(hutch.SandboxError, match="damaged"):
        listing(*changes)


def test_special_files_are_nothing(session):
    assert session.run("import os; os.mkfifo('fifo'); os.remove('plain'); os.mkfifo('plain')").ok
    assert kinds(session.changes()) == {"plain": "removed"}


def test_locked_files_are_read_and_stay_locked(session):
    shell(session, "rm -r docs; mkdir docs; echo x > docs/new; chmod 0 docs/new docs")
    assert kinds(session.changes()) == {"docs/a.txt": "removed", "docs/b.txt": "removed", "docs/new": "added"}
    assert session.changes().diff().endswith("+x\n")
    assert shell(session, "stat -c %a docs") == "0\n"


@pytest.mark.parametrize(
    "script", ["truncate -s 1T huge", "head -c 3000000 /dev/zero > a; for n in 1 2 3; do ln a a$n; done"]
)
def test_files_larger_than_disk_are_listed_but_not_read(script, session, project):
    before = snapshot(project)
    assert session.exec(f"echo 1 > README; {script}").ok
    changes = session.changes()
    assert len(changes) > 1
    for use in (changes.diff, changes.apply):
        with pytest.raises(hutch.OptionError, match="sparse files and hard links"):
            use()
    assert snapshot(project) == before


def test_a_huge_file_of_the_hosts_is_removed_without_being_read(session, project):
    with open(project / "huge", "wb") as file:
        file.truncate(1 << 36)
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        s.remove("huge")
        changes = s.changes()
    with pytest.raises(hutch.OptionError, match="no diff for 'huge'"):
        changes.diff()
    changes.apply()
    assert not (project / "huge").exists()


@pytest.mark.parametrize("path", ["d/" * 200, ("n" * 200 + "/") * 6], ids=["deep", "long"])
def test_a_tree_past_the_bounds_is_an_error_and_not_a_shorter_list(path, session):
    shell(session, f"mkdir -p {path}; touch {path}f new")
    with pytest.raises(hutch.OptionError, match="1024 bytes long or 64 folders deep"):
        session.changes()
    shell(session, f"rm -r {path.partition('/')[0]}")
    assert kinds(session.changes()) == {"new": "added"}


@pytest.mark.slow
def test_many_changes(project):
    with hutch.Sandbox(overlays={project: "/workspace"}) as box, box.session() as s:
        shell(s, "mkdir many; cd many; seq 12000 | xargs touch; seq 2000000 > ../long")
        changes = s.changes()
    assert len(changes) == 12001
    changes.apply()
    assert len(os.listdir(project / "many")) == 12000
    assert (project / "long").read_text().split() == [*map(str, range(1, 2000001))]


SWAP = """
import os, sys
os.mkdir("folder"); open("folder/secret", "w").write("own"); os.symlink(sys.argv[1], "link2")
for _ in range(200_000):
    for name in ("folder", "link2"):
        os.rename(name, "swapped"); os.rename("swapped", name)
"""


def test_a_folder_swapped_for_a_link_leads_nowhere(session, tmp_path):
    (tmp_path / "secret").write_text("the host's own")
    process = session.start(["python", "-c", SWAP, str(tmp_path)])
    diffs = []
    while len(diffs) < 100 or "own" not in diffs[-1]:
        assert process.poll() is None
        try:
            diffs.append(session.changes().diff())
        except hutch.OptionError:  # it was changing
            continue
    assert not any("the host's own" in diff for diff in diffs)
