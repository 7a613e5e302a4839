"""What a checkpoint keeps, and that copies are independent."""

import os
import subprocess
import sys

import pytest

import hutch
from checkpoints.states import STATES, assert_kept, value
from support import ROOT

pytestmark = pytest.mark.needs_namespaces

FILES = """
import os, stat
def describe(path):
    s = os.lstat(path)
    content = os.readlink(path) if stat.S_ISLNK(s.st_mode) else None
    if stat.S_ISREG(s.st_mode) and s.st_mode & 0o400 and s.st_size < 99:
        content = open(path).read()
    sizes = [s.st_size, s.st_blocks] if stat.S_ISREG(s.st_mode) else None
    return [oct(s.st_mode), s.st_nlink, s.st_mtime_ns, content, sizes]
def files(*tops):
    found = [f"{at}/{name}" for top in tops for at, dirs, names in os.walk(top) for name in dirs + names]
    return {path: describe(path) for path in found if "snippets" not in path}
"""
ODD_FILES = r"""
mkdir -p a/b closed/in ~/.config; echo 1 > a/b/one; ln a/b/one two; ln -s a/b three
ln -s nowhere four; mkfifo five
echo 6 > 'six
and a half'; chmod 755 two; truncate -s 10G sparse; echo x >> sparse; echo 7 > seven; chmod 0 seven; : > empty
echo 8 > closed/in/eight; chmod 0 closed
echo 9 > /tmp/nine; echo 10 > ~/.config/ten; echo 11 > /dev/shm/eleven
echo 12 > /mnt/data/twelve; touch -d 2001-02-03 a a/b/one
"""


@pytest.mark.parametrize("name", STATES)
def test_it_keeps(box, session, name):
    assert_kept(box, session, **STATES[name])


def test_it_keeps_every_kind_of_file_in_every_writable_folder():
    listing = "files('/workspace', '/tmp', '/home/guest', '/dev/shm', '/mnt/data')"
    with hutch.Sandbox(writable=["/mnt/data"], timeout=120) as box, box.session(collect=[]) as session:
        assert session.exec(ODD_FILES).stderr == ""
        before = value(session, FILES + listing)
        point = session.checkpoint()
        assert value(session, listing) == before
        session.exec("chmod 700 closed; rm -r * /tmp/nine ~/.config /mnt/data/*; touch new /dev/shm/new")
        session.rollback(point)
        assert value(session, listing) == before
        assert session.exec("chmod u+rx closed seven; cat seven closed/in/eight").stdout == "7\n8\n"
    assert len(before) == 17


@pytest.mark.parametrize(
    "change",
    [
        "open('a/f', 'r+').write('2')",
        "import mmap\nwith open('a/f', 'r+') as f, mmap.mmap(f.fileno(), 0) as m: m[0]; m[0] = ord('2')",
        "s = os.stat('a/f'); open('a/f', 'w').write('2'); os.utime('a/f', ns=(s.st_atime_ns, s.st_mtime_ns))",
        "os.rename('a', 'c'); os.rename('b', 'a')",
    ],
    ids=["written", "written-through-a-mapping", "with-its-times-put-back", "swapped-for-its-like"],
)
def test_a_later_checkpoint_notices_a_file_that_was(session, change):
    value(session, "import os, time\nfor d, n in ('a1', 'b2'): os.mkdir(d); open(f'{d}/f', 'w').write(n)")
    for _ in range(2):
        value(session, "time.sleep(0.02); open('a/f').read(); time.sleep(0.02)")
        session.checkpoint().close()
    value(session, change)
    with session.fork() as fork:
        assert fork.read_file("a/f") == b"2"


def test_an_overlay_goes_back_too_and_its_changes_can_be_applied(tmp_path):
    for name in ("kept", "changed", "removed", "folder/inside", "emptied/old"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("host\n")
    with hutch.Sandbox(overlays={tmp_path: "/workspace"}, timeout=120) as box, box.session() as session:
        untouched = session.checkpoint()
        session.exec(
            "echo guest >> changed; rm -r removed folder emptied; mkdir emptied; echo new > emptied/new"
        )
        changed, diff = session.checkpoint(), session.changes().diff()
        session.rollback(untouched)
        assert (list(session.changes()), session.read_file("folder/inside")) == ([], b"host\n")
        with box.session(checkpoint=changed) as other:
            assert other.list_files() == ["changed", "emptied/new", "kept"]
            assert other.changes().diff() == diff
            other.changes().apply()
    assert sorted(os.listdir(tmp_path)) == ["changed", "emptied", "kept"]
    assert (tmp_path / "changed").read_text() == "host\nguest\n"


def test_a_fork_knows_when_the_host_changed_a_file_after_its_origin_opened(tmp_path):
    (tmp_path / "a").write_text("1")
    with hutch.Sandbox(overlays={tmp_path: "/workspace"}) as box, box.session() as session:
        session.write_file("a", "guest")
        (tmp_path / "a").write_text("host")
        with session.fork() as fork, pytest.raises(hutch.ConflictError):
            fork.changes().apply()


def test_restored_files_are_not_reported_as_new(session):
    value(session, "open('old', 'w').write('1')")
    with session.fork() as fork:
        assert fork.run("open('new', 'w').write('2')").files == {"new": b"2"}
        assert fork.run("open('old', 'w').write('3')").files == {"old": b"3"}


def test_a_fork_has_a_sandbox_of_its_own_and_outlives_its_origin(box):
    spaces = (
        "import os; [os.readlink(f'/proc/self/ns/{name}') for name in ('pid', 'mnt', 'net', 'user', 'ipc')]"
    )
    with box.session() as session:
        value(session, "x = [1]; open('f', 'w').write('origin')")
        fork, point = session.fork(), session.checkpoint()
        assert not set(value(session, spaces)) & set(value(fork, spaces))
        value(fork, "x.append(2); open('f', 'w').write('fork')")
        assert value(session, "[x, open('f').read()]") == [[1], "origin"]
        assert session.run("import os; os.abort()").session_ended
    with fork, point, box.session(checkpoint=point) as third:
        assert value(fork, "[x, open('f').read()]") == [[1, 2], "fork"]
        assert value(third, "print('out'); [x, open('f').read()]") == [[1], "origin"]
        assert third.exec("cat f").stdout == "origin"


def test_a_fork_inherits_options_and_can_have_others(box):
    options = {
        "memory": "200m",
        "output": 100,
        "tools": {"double": lambda n: 2 * n},
        "env": {"A": "1", "B": "1"},
    }
    with box.session(**options) as session, session.fork() as fork:
        assert value(fork, "double(2)") == 4
        assert fork.run("print('x' * 200)").status == "output_limit"
        with fork.fork(output="1m", env={"B": "2"}, files={"f": "new"}, tools={"neg": lambda n: -n}) as other:
            assert other.run("print('x' * 200)").ok
            assert value(
                other, "import os; [os.environ['A'], os.environ['B'], open('f').read(), neg(1)]"
            ) == ["1", "2", "new", -1]
            assert other.exec("echo $B").stdout == "2\n"
            assert other.run("double(2)").error.type == "ToolError"
        assert fork.run("import time; held = b'x' * (250 << 20); time.sleep(30)").status == "memory_limit"


def test_forks_share_random_state_unless_they_are_reseeded(session):
    drawing = "[random.random(), own.random(), os.urandom(8).hex(), ssl.RAND_bytes(8).hex()]"
    value(session, f"import os, random, ssl; own = random.Random(1); {drawing}")
    with session.fork() as same, session.fork(reseed=True) as other:
        first, second, third = (value(each, drawing) for each in (session, same, other))
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, True, False, False]
    assert not set(first) & set(third)


@pytest.mark.parametrize("is_first", [True, False])
def test_memory_that_a_fork_would_wipe_is_wiped(session, is_first):
    """Random generators keep their state there. MAP_DROPPABLE is 8, and needs Linux 6.11."""
    making = """
import mmap
maps = [mmap.mmap(-1, 4096, mmap.MAP_PRIVATE) for _ in range(2)]
maps[1].madvise(18 if wants_advice else mmap.MADV_NORMAL)  # MADV_WIPEONFORK
try:
    maps.append(mmap.mmap(-1, 4096, 8))
except OSError:
    pass
for each in maps: each[0] = 1
"""
    reading = "[each[0] for each in maps]"
    if not is_first:
        session.checkpoint()
    for wants_advice in (False, True):
        value(session, f"wants_advice = {wants_advice}{making}")
        with session.fork() as fork:
            assert value(fork, reading) in ([1, not wants_advice], [1, not wants_advice, 0])
        assert set(value(session, reading)) == {1}


def test_checkpoints_work_in_any_order_and_before_any_snippet(session):
    points = [session.checkpoint()]
    for n in range(1, 40):
        value(session, f"globals().setdefault('kept', []).append(bytes([{n}]) * 2_000_000)")
        points.append(session.checkpoint())
    for n in (20, 0, 39, 1, 20):
        session.rollback(points[n])
        assert value(session, "[each[-1] for each in globals().get('kept', [])]") == [*range(1, n + 1)]


def test_a_rollback_kills_what_has_started_since(session):
    point = session.checkpoint()
    process, watcher = session.start("sleep 100"), session.watch()
    value(session, "import threading, time; threading.Thread(target=time.sleep, args=(100,)).start()")
    session.rollback(point)
    later = session.start("sleep 100")
    assert value(session, "import os; len(os.listdir('/proc/self/task'))") == 1
    process.kill()
    assert (process.poll(), later.poll(), len(session.processes())) == (-9, None, 1)
    with watcher, pytest.raises(hutch.OptionError, match="closed by a rollback"):
        watcher.read()


def test_a_rollback_brings_back_a_session_that_ended_at_a_limit(session):
    value(session, "x = 1")
    point = session.checkpoint()
    assert session.run(
        "import signal; signal.signal(2, signal.SIG_IGN); sum(range(10**10))", timeout=0.05
    ).session_ended
    session.rollback(point)
    assert value(session, "x") == 1


def test_the_example():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/search.py"], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "['ann@x.org', 'bob@x.org', 'cy@x.org']"
