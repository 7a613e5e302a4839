"""Files under landlock isolation, where a guest sees the host's own root."""

import os
import pty
import sysconfig
import textwrap
from pathlib import Path

import pytest

import hutch
from containment.probes import REACHED, REFUSED, attempt, inside, outside, program
from support import wait_until

OWN_FILES = """
    import shutil, stat, subprocess, tarfile
    os.mkdir("a")
    with open("a/run", "w") as file:
        file.write("#!/bin/sh\\necho ran\\nunwanted")
        os.fchmod(file.fileno(), 0o600)
    os.truncate("a/run", 19)
    os.chmod("a/run", 0o750)
    os.chown("a/run", os.getuid(), os.getgid())
    os.utime("run", (5, 7), dir_fd=os.open("a", os.O_RDONLY))
    os.symlink("run", "a/link")
    os.utime("a/link", (1, 2), follow_symlinks=False)
    with tarfile.open(f"{tmp}/a.tar", "w") as archive:
        archive.add(shutil.copytree("a", "b", symlinks=True))
    subprocess.run(["tar", "-xf", f"{tmp}/a.tar", "-C", tmp], check=True)
    run, link = os.stat(f"{tmp}/b/run"), os.lstat(f"{tmp}/b/link")
    print(stat.filemode(run.st_mode), run.st_mtime, link.st_mtime, subprocess.getoutput(f"{tmp}/b/link"))
    for path in "missing", "", "a/run/x":
        try:
            os.chmod(path, 0)
        except OSError as error:
            print(type(error).__name__)
"""


def test_its_own_files_can_be_changed_as_usual(landlock_box, tmp_path):
    (tmp_path / "tmp").mkdir()
    usual = outside(program(OWN_FILES), cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")})
    assert usual.startswith("-rwxr-x--- 7.0 2.0 ran\nFileNotFoundError")
    assert inside(landlock_box, program(OWN_FILES)) == usual


# The guest may read this file, and so can hold it open.
WAYS_AROUND = {
    "fchmod": "os.fchmod(os.open(path, os.O_RDONLY), 0o666)",
    "fchown": "os.fchown(os.open(path, os.O_RDONLY), -1, os.getgid())",
    "futimens": "os.utime(os.open(path, os.O_RDONLY))",
    "by_proc": "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o666)",
    "by_link": "os.symlink(path, 'link'); os.chmod('link', 0o666)",
    "by_folder": "os.chmod('secret.txt', 0o666, dir_fd=os.open(os.path.dirname(path), os.O_PATH))",
    "by_working_folder": "os.chdir(os.path.dirname(path)); os.utime('secret.txt')",
    "by_dot_dot": "os.utime(os.getcwd() + '/..' * 40 + path)",
    "by_hard_link": "os.link(path, 'link'); os.chmod('link', 0o666)",
    "truncating_read": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "fourth_access_mode": "os.open(path, os.O_ACCMODE)",
    "attribute": "os.listxattr(path)",
}


@pytest.mark.parametrize("case", WAYS_AROUND)
def test_a_readable_file_cannot_be_changed(decoy_file, case):
    code = attempt(WAYS_AROUND[case], path=str(decoy_file))
    before = decoy_file.stat()
    with hutch.Sandbox(isolation="landlock", mounts={decoy_file.parent: str(decoy_file.parent)}) as box:
        assert inside(box, code) == REFUSED
    assert decoy_file.stat().st_ctime_ns == before.st_ctime_ns
    assert outside(code, cwd=decoy_file.parent) == REACHED


SWAP_WITH_A_LINK = """
    def swap():
        while time.monotonic() < end:
            for make in lambda: os.symlink(decoy, "next"), lambda: os.close(os.open("next", os.O_CREAT, 0)):
                make()
                os.rename("next", "name")
    end = time.monotonic() + 1
    if os.fork() == 0:
        swap()
        os._exit(0)
    outcomes = set()
    while time.monotonic() < end:
        try:
            outcomes.add(os.chmod("name", 0))
        except OSError as error:
            outcomes.add(type(error).__name__)
    print(None in outcomes, "PermissionError" in outcomes)
"""


def test_a_link_swapped_in_during_a_change_is_not_followed(landlock_box, decoy_file):
    before = decoy_file.stat().st_ctime_ns
    assert inside(landlock_box, program(SWAP_WITH_A_LINK, decoy=str(decoy_file)), cpus=2) == "True True"
    assert decoy_file.stat().st_ctime_ns == before


def test_the_application_and_its_packages_cannot_be_read(landlock_box):
    base_packages = Path(sysconfig.get_path("purelib", vars={"base": os.__file__.rsplit("/", 3)[0]}))
    paths = [__file__, pytest.__file__, "/etc/passwd", *map(str, list(base_packages.glob("*/*.py"))[:1])]
    for path in paths:
        code = attempt("open(path).close()", path=path)
        assert (inside(landlock_box, code), outside(code)) == (REFUSED, REACHED), path
    assert inside(landlock_box, "import pytest") == "ModuleNotFoundError"


def test_the_sandboxs_own_folder_is_read_only_and_cannot_be_listed(landlock_box):
    """The folder is this Sandbox's own, so it is the decoy."""
    for probe in [
        "os.listdir('../..')",
        "open('../../new', 'x')",
        "os.utime('../..')",
        "os.chmod('..', 0o700)",
        "open(sys.prefix + '/agent/boot.py', 'a')",
        "os.utime(sys.prefix + '/agent/boot.py')",
        "open('../../4000000000000000/workspace/new', 'x')",
        "import socket; socket.socket(socket.AF_UNIX).bind('../../new')",
    ]:
        assert inside(landlock_box, attempt(probe)) == REFUSED, probe
    control = "os.stat('../../4000000000000000/workspace'); open(sys.prefix + '/agent/boot.py').close()"
    assert inside(landlock_box, attempt(control)) == REACHED


@pytest.mark.parametrize("probe", ["open(path)", "open(path, 'a')", "os.utime(path)", "os.listdir(folder)"])
def test_a_run_that_knows_anothers_folder_cannot_use_it(landlock_box, probe):
    with landlock_box.session() as session:
        folder = session.run("import os; open('a', 'w').close(); os.getcwd()").value
        code = attempt(probe, folder=folder, path=f"{folder}/a")
        assert (inside(landlock_box, code), session.run(code).stdout) == (REFUSED, REACHED + "\n")


def test_the_broker_does_not_tell_which_files_another_run_has(landlock_box):
    with landlock_box.session() as session:
        pid = session.run("import os; open('there', 'w').close(); os.getpid()").value
        errors = [
            landlock_box.run(f"import os; os.utime('/proc/{pid}/cwd/{name}')").error
            for name in ("there", "absent")
        ]
    # Python 3.13 adds the path to the message.
    assert errors[0].message.partition(":")[0] == errors[1].message.partition(":")[0]


def test_a_terminal_of_the_caller_cannot_be_opened_in_any_mode(landlock_box):
    ends = pty.openpty()
    for mode in range(4):
        code = attempt("os.open(path, mode | os.O_NOCTTY)", path=os.ttyname(ends[1]), mode=mode)
        assert (inside(landlock_box, code), outside(code)) == (REFUSED, REACHED)
    for end in ends:
        os.close(end)


def test_only_its_own_part_of_proc_can_be_read(landlock_box):
    def reads(path):
        return inside(landlock_box, attempt("open(path).close()", path=path))

    assert {reads(path) for path in ("/proc/self/status", "/proc/self/maps", "/proc/meminfo")} == {REACHED}
    hidden = [f"/proc/{os.getpid()}/{name}" for name in ("environ", "cmdline", "status", "mem")]
    for path in *hidden, "/proc/self/net/unix", "/proc/self/mountinfo", "/proc/cmdline":
        assert os.path.exists(path) and reads(path) == REFUSED, path
    assert inside(landlock_box, attempt(f"os.readlink('/proc/{os.getpid()}/cwd')")) == REFUSED


HOLD_REMOVED_FILES = """
    for n in range(amount):
        fd = os.open("a", os.O_WRONLY | os.O_CREAT)
        os.remove("a")
        os.write(fd, bytes(1 << 20))
    time.sleep(hold)
"""
HOLD_FILES_IN = """
    os.mkdir("closed", 0o300)
    for n in range(amount):
        with open(f"{folder}/{n}", "wb") as file:
            file.write(bytes(1 << 20))
    time.sleep(hold)
"""


HOLD_BEHIND_A_DEAD_THREAD = f"""
    import ctypes, threading
    code = {textwrap.dedent(HOLD_REMOVED_FILES)!r} + "os._exit(0)"
    threading.Thread(target=exec, args=[code, globals()]).start()
    ctypes.CDLL(None).syscall({{"x86_64": 60, "aarch64": 93}}[os.uname().machine], 0)
"""
HOLD_AMONG_MANY = """
    for n in range(700):
        os.mkdir(f"{tmp}/{n}")
    for n in range(amount):
        with open(f"{tmp}/{n * 100}/a", "wb") as file:
            file.write(bytes(1 << 20))
    time.sleep(hold)
"""
HOLDERS = {"removed": HOLD_REMOVED_FILES, "dead_thread": HOLD_BEHIND_A_DEAD_THREAD, "many": HOLD_AMONG_MANY}


@pytest.mark.parametrize("folder", [*HOLDERS, "closed", "..", "../shm", "../home"])
def test_disk_counts_every_file(landlock_box, folder):
    code = HOLDERS.get(folder, HOLD_FILES_IN)
    over = landlock_box.run(program(code, folder=folder, amount=6, hold=20), disk="4m")
    assert (over.status, over.limits_hit, over.signal) == ("error", ["disk"], 9)
    within = landlock_box.run(program(code, folder=folder, amount=3, hold=0.2), disk="4m")
    assert (within.status, within.limits_hit) == ("ok", [])


@pytest.mark.parametrize(
    "call", ["pwrite(fd, b'x', 5 << 20)", "ftruncate(fd, 5 << 20)", "truncate('a', 5 << 20)"]
)
def test_one_file_cannot_be_larger_than_disk(landlock_box, call):
    code = program(f"fd = os.open('a', os.O_WRONLY | os.O_CREAT); os.{call}")
    result = landlock_box.run(code, disk="4m", collect=[])
    assert "File too large" in result.error.message and result.limits_hit == ["disk"]


def test_files_that_do_not_fit_are_refused_and_a_session_over_the_limit_ends(landlock_box):
    megabytes = bytes(3 << 20)
    with landlock_box.session(disk="4m") as session:
        for _ in range(8):
            session.write_file("a", megabytes[: 1 << 20])
        with pytest.raises(hutch.OptionError, match="does not fit"):
            session.write_file("b", megabytes + b"x")
        result = session.run("for name in 'bc': open(name, 'wb').write(bytes(2 << 20))")
        assert (result.status, result.limits_hit, result.session_ended) == ("error", ["disk"], True)


HARD_TO_REMOVE = """
    print(os.path.dirname(os.getcwd()), flush=True)
    os.symlink(os.path.dirname(decoy), "link")
    for _ in range(400):
        os.mkdir("d", 0o300)
        os.chdir("d")
    os.chmod(".", 0)
"""


def test_a_cells_folder_goes_with_its_run_and_the_sandboxs_with_the_sandbox(decoy_file):
    with hutch.Sandbox(isolation="landlock") as box:
        result = box.run(program(HARD_TO_REMOVE, decoy=str(decoy_file)))
        folder = Path(result.stdout.strip())
        assert result.limits_hit == ["disk"]  # it is nested too deeply to be measured
        wait_until(lambda: not folder.exists())
        assert folder.parent.stat().st_mode & 0o777 == 0o700
        box.session().run("open('kept', 'w').close()")
    assert not folder.parent.exists() and decoy_file.exists()


@pytest.mark.parametrize("path", ["/tmp/hutch-no-such-folder/a", "/workspace/hutch-no-such-folder/a"])
def test_a_program_that_expects_the_usual_folders_is_told_what_to_use(landlock_box, path):
    assert "Use a relative path" in landlock_box.run(f"open({path!r})").stderr
    assert "Use a relative path" not in landlock_box.run("import os; open(os.getcwd() + '/missing')").stderr
