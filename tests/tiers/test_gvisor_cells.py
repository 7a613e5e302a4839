"""Cells that share a gVisor kernel: what keeps them apart, and the differences in docs/gvisor.md."""

import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hutch
from support import wait_until
from support.images import serve
from support.tiers import gvisor

pytestmark = pytest.mark.slow

ATTEMPT = """
import errno, mmap, os, socket
def attempt(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"
"""


@pytest.fixture(scope="module", autouse=True, params=["installed", "trixie"])
def release(request: pytest.FixtureRequest) -> Iterator[int]:
    """Every test runs on this machine's runsc and on Debian 13's. Gives the date of the release."""
    with gvisor.using(request.param):
        yield gvisor.release()


@pytest.fixture(scope="module")
def box(release) -> Iterator[hutch.Sandbox]:
    with hutch.Sandbox(isolation="gvisor", concurrency=3, timeout=120) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def private_box(release, tmp_path_factory: pytest.TempPathFactory) -> Iterator[hutch.Sandbox]:
    """Its cells share a user, since it shows a private folder."""
    folder = tmp_path_factory.mktemp("private")
    folder.chmod(0o700)
    (folder / "note").touch(0o600)
    (folder / "note").write_text("mine")
    with hutch.Sandbox(isolation="gvisor", concurrency=2, timeout=120, mounts={folder: "/data"}) as sandbox:
        yield sandbox


@pytest.fixture(params=["box", "private_box"])
def either_box(request: pytest.FixtureRequest) -> hutch.Sandbox:
    return request.getfixturevalue(request.param)


def value(where, code: str):
    """The last expression of `code`, in a session that is given or made."""
    if isinstance(where, hutch.Sandbox):
        with where.session() as session:
            return value(session, code)
    result = where.run(ATTEMPT + textwrap.dedent(code))
    assert result.ok, result
    return result.value


def test_the_guest_talks_to_gvisor(box):
    result = box.run("print(open('/proc/sentry-meminfo').read(6))")
    assert result.stdout == "Alloc:\n"
    assert result.sandbox.isolation == "gvisor"
    assert {"gvisor", "chroot", "pid_namespace", "seccomp", "sampled_limits"} <= set(result.sandbox.layers)
    assert not {"mount_namespace", "landlock", "cgroup"} & set(result.sandbox.layers)


def test_a_cell_sees_nothing_of_a_living_neighbour(either_box):
    folders = ["/workspace", "/tmp", "/dev/shm", "/home/guest"]
    look = f"""{{
        "files": [attempt(lambda: os.stat(folder + "/decoy")) for folder in {folders}],
        "port": attempt(lambda: socket.create_connection(("127.0.0.1", 4321))),
        "socket": attempt(lambda: socket.socket(socket.AF_UNIX).connect("/tmp/listener")),
        "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    }}"""
    with either_box.session() as owner:
        value(
            owner,
            f"""
            import subprocess
            for folder in {folders}: open(folder + "/decoy", "w").close()
            port = socket.create_server(("127.0.0.1", 4321))
            local = socket.socket(socket.AF_UNIX); local.bind("/tmp/listener"); local.listen()
            child = subprocess.Popen(["sleep", "100"])
            """,
        )
        own, other = value(owner, look), value(either_box, look)
    assert (own["files"], own["port"], own["socket"], own["processes"]) == (["done"] * 4, "done", "done", 3)
    assert other["files"] == ["ENOENT"] * 4
    assert (other["port"], other["socket"], other["processes"]) == ("ECONNREFUSED", "ENOENT", 2)


def test_the_kernels_own_root_and_the_init_are_out_of_reach(either_box):
    seen = value(
        either_box,
        """{
            "root": sorted({"cells", "guest", "shares"} & set(os.listdir("/.."))),
            "own": [attempt(lambda: os.listdir("/proc/2/root")), attempt(lambda: os.kill(2, 0))],
            "init": [attempt(lambda: os.listdir("/proc/1/root")), attempt(lambda: os.kill(1, 0))],
            "chroot": attempt(lambda: os.chroot("/tmp")),
            "tuning": attempt(lambda: open("/proc/sys/net/ipv4/tcp_sack", "w")),
            "system": attempt(lambda: open("/etc/decoy", "w")),
        }""",
    )
    assert seen.pop("system") in ("EROFS", "EACCES")
    assert seen.pop("tuning") in ("EROFS", "EACCES")
    assert seen == {"root": [], "own": ["done", "done"], "init": ["EACCES", "EPERM"], "chroot": "EPERM"}


def test_a_neighbours_terminal_cannot_be_opened(box):
    with box.session() as owner:
        name = value(owner, "ends = os.openpty(); os.ttyname(ends[1])")
        probe = f"[os.path.exists({name!r}), attempt(lambda: os.open({name!r}, os.O_RDWR | os.O_NOCTTY))]"
        assert value(owner, probe) == [True, "done"]
        assert value(box, probe) == [True, "EACCES"]


def test_a_private_mount_is_readable_at_the_price_of_terminals(private_box):
    assert value(private_box, "open('/data/note').read()") == "mine"
    assert value(private_box, "attempt(lambda: open('/data/note', 'w'))") == "EROFS"
    assert value(private_box, "attempt(os.openpty)") == "ENOENT"


def test_a_later_run_sees_a_change_to_a_mount(tmp_path: Path):
    tmp_path.chmod(0o755)
    (tmp_path / "old").write_text("1")
    mounts = [f"{tmp_path}:/workspace/in", f"{tmp_path}/old:/srv/one"]
    code = "import os; print(sorted(os.listdir('in')), open('in/old').read(), open('/srv/one').read())"
    with hutch.Sandbox(isolation="gvisor", mounts=mounts) as box:
        assert box.run(code).stdout == "['old'] 1 1\n"
        (tmp_path / "old").write_text("22")
        (tmp_path / "new").touch()
        result = box.run(code)
    assert (result.stdout, result.files) == ("['new', 'old'] 22 22\n", {})


def test_files_sent_in_are_the_guests_own(box):
    code = "import os; open('a/b.txt', 'a').write('!'); os.rename('a/b.txt', 'a/c.txt')"
    assert box.run(code, files={"a/b.txt": "hi"}).files == {"a/c.txt": b"hi!"}


def test_difference_socket_names_and_locks_are_seen_by_neighbours(box):
    listed = "'/tmp/decoy-name' in open('/proc/net/unix').read()"
    lock = "import fcntl; file = open('/etc/passwd'); attempt(lambda: fcntl.flock(file, 2 | fcntl.LOCK_NB))"
    assert value(box, listed) is False
    with box.session() as owner:
        value(owner, "local = socket.socket(socket.AF_UNIX); local.bind('/tmp/decoy-name')")
        assert value(owner, lock) == "done"
        assert value(box, listed) is True
        assert value(box, lock) == "EAGAIN"


def test_difference_abstract_sockets_and_unchargeable_memory_are_refused(box, release):
    probes = """[attempt(action) for action in (
        lambda: socket.socket(socket.AF_UNIX).bind("/tmp/named"),
        lambda: socket.socket(socket.AF_UNIX).bind("\\0abstract"),
        lambda: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE),
        lambda: mmap.mmap(-1, 4096, mmap.MAP_SHARED),
        lambda: os.setxattr("/tmp", "user.decoy", b""),
        lambda: os.memfd_create("decoy"),
        lambda: os.pidfd_open(os.getpid()),
    )]"""
    abstract = "done" if release >= gvisor.ABSTRACT_SOCKETS else "EINVAL"
    assert value(box, probes) == ["done", abstract, "done", "EPERM", "ENOTSUP", "ENOSYS", "ENOSYS"]


def test_difference_too_many_files_end_the_run(box):
    code = "import time\nfor n in range({}): open(str(n), 'w').close()\ntime.sleep({})"
    assert box.run(code.format(100, 0.2), disk="1m", collect=[]).ok
    result = box.run(code.format(1000, 60), disk="1m", collect=[])
    assert (result.status, set(result.limits_hit)) == ("memory_limit", {"disk", "memory"})


def test_disk_is_one_cap_over_every_writable_folder(box):
    code = "for name in '/tmp/a', '/dev/shm/b', '/home/guest/c', 'd': open(name, 'wb').write(bytes(2**20))"
    roomy = box.run(code, disk="5m")
    assert (roomy.status, roomy.limits_hit) == ("ok", [])
    result = box.run(code, disk="3m")
    assert "No space left" in result.stderr
    assert "disk" in result.limits_hit


def test_processes_are_counted_exactly_and_for_each_cell(either_box, private_box, release):
    code = """
import os, time
made = 0
for _ in range(40):
    try:
        if os.fork() == 0: time.sleep(100); os._exit(0)
        made += 1
    except BlockingIOError: pass
time.sleep(0 if made == 3 else 60)
print(made)
"""
    is_sampled = either_box is private_box and release >= gvisor.SEPARATE_CGROUPS
    wanted = ("crashed", "") if is_sampled else ("ok", "3\n")
    results = [job.result() for job in [either_box.submit(code, processes=4) for _ in range(2)]]
    assert [(r.status, r.stdout, r.limits_hit) for r in results] == [(*wanted, ["processes"])] * 2
    assert either_box.run(code.replace("40", "3"), processes=4).stdout == "3\n"


def test_a_process_that_keeps_moving_to_a_new_id_ends_with_its_run(either_box):
    code = """
import os, time
end = time.monotonic() + 60
if os.fork() == 0:
    while time.monotonic() < end:
        try:
            if os.fork(): os._exit(0)
        except BlockingIOError: pass
    os._exit(0)
time.sleep(60)
"""
    began = time.monotonic()
    assert either_box.run(code, timeout=0.5).status == "timeout"
    assert time.monotonic() - began < 30
    assert either_box.run("print(1)").stdout == "1\n"


def test_only_a_process_with_many_descriptors_is_charged_for_them(box):
    code = "import os, time; held = [os.dup(0) for _ in range({})]; time.sleep(0.3)"
    with box.session() as neighbour:
        # The charge is capped by the kernel's total, so that must be high.
        value(neighbour, "kept = b'x' * (150 << 20)")
        few, many = (box.run(code.format(count)).usage.peak_memory_bytes for count in (10, 200))
    assert few < 16 << 20 < many


def test_the_time_of_children_that_nobody_waits_for_counts(box):
    code = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(100):
    if os.fork() == 0:
        while time.process_time() < 0.1: pass
        os._exit(0)
    time.sleep(0.2)
"""
    assert box.run(code, cpu_time=0.6).status == "cpu_limit"


@pytest.mark.parametrize(
    "code",
    [
        "kept = b'x' * (150 << 20)",
        "open('/tmp/a', 'wb').writelines(bytes(1 << 20) for _ in range(100))",
        "import os\nfor _ in range(5):\n  if not os.fork(): kept = b'x' * (30 << 20); break",
    ],
    ids=["one process", "files", "a family"],
)
def test_memory_is_counted_however_it_is_held(box, code):
    result = box.run(code + "\nimport time; time.sleep(60)", memory="64m")
    assert (result.status, list(result.limits_hit)) == ("memory_limit", ["memory"])


def test_a_dead_runs_memory_gives_the_next_no_room(box):
    hold = "import time; kept = b'x' * ({} << 20); time.sleep({})"
    for _ in range(3):
        assert box.run(hold.format(300, 0.1), memory="400m").ok
        assert box.run(hold.format(90, 60), memory="64m").status == "memory_limit"


MODEST = """
import mmap, os, time
sparse = mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE)
for at in range(0, len(sparse), 2 << 20): sparse[at] = 1
kept = b"x" * (15 << 20)
for _ in range(4):
    if not os.fork(): time.sleep(100); os._exit(0)
time.sleep(0.5)
"""


def test_memory_that_gvisor_overstates_is_not_charged(box):
    result = box.run(MODEST, memory="100m")
    assert result.ok
    assert 15 << 20 < result.usage.peak_memory_bytes < 100 << 20


FORKED_WRITERS = """
import mmap, os, time
shared = mmap.mmap(-1, 40 << 20, mmap.MAP_PRIVATE)
for at in range(0, len(shared), 4096): shared[at] = 1
for _ in range(6):
    if not os.fork():
        for at in range(0, len(shared), {stride}): shared[at] = 2
        break
time.sleep({seconds})
"""


def test_difference_a_write_after_fork_copies_two_mebibytes(box):
    def status(sandbox, stride, seconds):
        return sandbox.run(FORKED_WRITERS.format(stride=stride, seconds=seconds), memory="200m").status

    assert status(box, stride=40 << 20, seconds=0.5) == "ok"
    assert status(box, stride=2 << 20, seconds=60) == "memory_limit"
    with hutch.Sandbox(isolation="container") as on_linux:
        assert status(on_linux, stride=2 << 20, seconds=0.5) == "ok"


def test_a_neighbours_memory_brings_no_verdict(box):
    with box.session() as neighbour:
        value(neighbour, "kept = b'x' * (200 << 20)")
        assert box.run(MODEST, memory="100m").ok
        assert (
            box.run("kept = b'x' * (200 << 20); import time; time.sleep(60)", memory="64m").status
            == "memory_limit"
        )
        assert value(neighbour, "len(kept)") == 200 << 20


def test_a_share_of_a_cpu_is_kept(box):
    result = box.run("import time\nwhile time.process_time() < 0.6: pass", cpus=0.2)
    assert result.ok
    assert result.usage.wall_ms > 2 * result.usage.cpu_ms > 0


def test_the_memory_of_dead_cells_is_given_back():
    code = (  # a cell's /proc/meminfo is its own, but sysinfo() speaks of the whole kernel
        "import ctypes; info = (ctypes.c_ulong * 16)(); ctypes.CDLL(None).sysinfo(info)\n"
        "print((info[4] - info[5]) >> 10)"
    )
    with hutch.Sandbox(isolation="gvisor", timeout=120) as box:
        before_kb = int(box.run(code).stdout)
        for _ in range(8):
            assert box.run("open('/tmp/a', 'wb').write(kept := b'x' * (20 << 20))").ok
        wait_until(lambda: int(box.run(code).stdout) < before_kb + (30 << 10))


def test_snippets_in_quick_succession_never_hang(box):
    """Resuming a guest that is still stopping can hang it. That is rare, so this takes many turns."""

    def statuses(_):
        with box.session() as session:
            return {session.run("1", timeout=30).status for _ in range(3000)}

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(statuses, range(3))) == [{"ok"}] * 3


def test_a_session_is_interrupted_and_keeps_its_state(box):
    with box.session(tools={"double": lambda n: 2 * n}) as session:
        assert value(session, "x = double(21); x") == 42
        assert session.run("while True: pass", timeout=0.3).status == "timeout"
        assert value(session, "x") == 42


def test_only_allowed_hosts_are_reached(tmp_path):
    (tmp_path / "page").write_text("hello")
    code = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1] + '/page').read())"
    with serve(tmp_path) as allowed, serve(tmp_path) as other:
        hosts = [allowed.removeprefix("http://")]
        with hutch.Sandbox(isolation="gvisor", allow_hosts=hosts, timeout=120) as box:
            reached, refused = (box.run(code, args=[url]) for url in (allowed, other))
    assert reached.stdout == "b'hello'\n", reached.stderr
    assert (refused.status, [denial.target for denial in refused.denied]) == (
        "error",
        [other.removeprefix("http://")],
    )


def test_a_run_that_needs_a_new_interpreter_gets_one(box):
    code = "print(hash('a'))"
    seeded = [box.run(code, env={"PYTHONHASHSEED": "7"}).stdout for _ in range(2)]
    assert seeded[0] == seeded[1] != box.run(code).stdout


def test_coreutils_can_list_and_describe_files(box):
    code = "import os; os.system('ls -l /etc/passwd | cut -c1-10; stat -c %s main.py')"
    assert box.run(code).stdout == f"-rw-r--r--\n{len(code)}\n"


def test_a_child_that_exits_while_another_is_stopped_hangs_up_nobody(box):
    """hutch stops processes to keep them to their CPU share, so this happens to ordinary programs."""
    code = """
import os, signal, time
if (stopped := os.fork()) == 0:
    time.sleep(20)
    os._exit(0)
for _ in range(3):  # hutch may resume the child at any moment, so a wait for it to stop could last
    os.kill(stopped, signal.SIGSTOP)
    time.sleep(0.05)
    if (brief := os.fork()) == 0:
        os._exit(0)
    os.waitpid(brief, 0)
time.sleep(0.1)
"""
    result = box.run(code)
    assert (result.status, result.signal) == ("ok", None)
