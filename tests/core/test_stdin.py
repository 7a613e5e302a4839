"""Given input is a read-only file, as on a judge. Streamed input is a pipe."""

import os

import pytest

import hutch
from support import cli

MIB = 2**20
INPUT = b"1 2\r\n\xff3\n"
READ_IN_EVERY_WAY = f"""
import fcntl, mmap, os, stat, sys
def check():
    given = {INPUT!r}
    assert stat.S_ISREG(os.fstat(0).st_mode) and not sys.stdin.isatty()
    assert fcntl.fcntl(0, fcntl.F_GETFL) & 3 == os.O_RDONLY
    assert os.read(0, os.fstat(0).st_size) == given
    assert mmap.mmap(0, 0, access=mmap.ACCESS_READ)[:] == given
    assert sys.stdin.seekable() and sys.stdin.seek(0) == 0
    assert sys.stdin.buffer.read() == given
    os.lseek(0, 0, os.SEEK_SET)
    assert open('/dev/stdin', 'rb').read() == given
    os.lseek(0, 2, os.SEEK_SET)
    assert open(0, 'rb').read() == given[2:]
    print('read')
"""
KIND = "import os, stat, sys; print(stat.filemode(os.fstat(0).st_mode)[0], sys.stdin.read())"
COUNT = "import os\nprint(os.fstat(0).st_size, sum(map(len, iter(lambda: os.read(0, 2**20), b''))))"
SPOIL = """
import mmap, os
def refused(attempt):
    try:
        attempt()
    except OSError:
        return True
    return False
def reopened():
    refused(lambda: os.fchmod(0, 0o666))
    return os.open('/dev/stdin', os.O_RDWR)
print([refused(attempt) for attempt in (
    lambda: os.write(0, b'x'),
    lambda: os.write(reopened(), b'x'),
    lambda: os.ftruncate(reopened(), 0),
    lambda: os.ftruncate(reopened(), 99),
    lambda: os.pread(0, 9, 0),
)], os.pread(0, 9, 0))
"""


def printed(result):
    assert result.ok, result.to_text()
    return result.stdout


def test_a_run_and_a_call_read_a_file(tier_box):
    assert printed(tier_box.run(READ_IN_EVERY_WAY + "check()", stdin=INPUT)) == "read\n"
    assert printed(tier_box.call(READ_IN_EVERY_WAY, "check", stdin=INPUT)) == "read\n"
    assert printed(tier_box.run(KIND, stdin="")) == "- \n"


def test_a_snippet_reads_a_file_that_the_next_does_not_get(tier_box):
    with tier_box.session() as session:
        for _ in range(2):
            assert printed(session.run(READ_IN_EVERY_WAY + "check()", stdin=INPUT)) == "read\n"
        session.run("pass", stdin="unread")
        assert session.run("os.read(0, 9), sys.stdin.read()").value == [b"", ""]


def test_a_command_reads_a_file(tier, tier_box):
    if "processes" in tier.lacks:
        with pytest.raises(hutch.OptionError, match="no processes"):
            tier_box.exec("cat", stdin=INPUT)
        return
    command = ["python", "-c", READ_IN_EVERY_WAY + "check()"]
    assert printed(tier_box.exec(command, stdin=INPUT)) == "read\n"
    with tier_box.session() as session:
        assert printed(session.exec(command, stdin=INPUT)) == "read\n"
        assert printed(session.exec("test -p /dev/stdin && cat")) == ""


def test_input_leaves_no_object_that_would_slow_the_exit(box):
    code = "import gc; print(sum(hasattr(type(each), '__del__') for each in gc.get_objects()))"
    usual = printed(box.run(code))
    assert printed(box.run(code, stdin="1")) == usual
    assert printed(box.run(f"file = open(__file__)\n{code}")) != usual


def test_the_file_cannot_be_changed(tier_box):
    assert printed(tier_box.run(SPOIL, stdin="abc")) == "[True, True, True, True, False] b'abc'\n"


def test_large_input_counts_against_no_limit(tier, tier_box):
    memory, size = ("200m", 210 * MIB) if tier.name == "wasm" else ("48m", 64 * MIB)
    result = tier_box.run(COUNT, stdin=bytes(size), memory=memory, timeout=60 * tier.patience)
    assert (printed(result), result.limits_hit) == (f"{size} {size}\n", [])
    assert result.usage.peak_memory_bytes < size


def test_large_input_arrives_whole_beside_the_other_fields(box):
    data = os.urandom(5 * MIB + 3)
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read() + sys.argv[1].encode())"
    assert box.run(code, stdin=data, args=["end"]).stdout_bytes == data + b"end"


def test_with_no_cgroup_a_session_keeps_its_disk_for_the_command():
    with hutch.Sandbox(cgroup_parent="none", disk="40m") as box, box.session() as session:
        assert printed(session.exec("cat > copy; wc -c < copy", stdin=bytes(34 * MIB))) == f"{34 * MIB}\n"


def test_with_no_cgroup_no_memory_hides_in_the_attributes_of_the_file():
    code = "import os\nprint(os.fstat(0).st_size)\nos.setxattr(0, 'user.decoy', b'x')"
    result = hutch.run(code, stdin="abc", cgroup_parent="none")
    assert result.stdout == "3\n" and "not supported" in result.error.message


def test_a_redirected_file_is_a_copy_of_what_was_unread(tmp_path):
    path = tmp_path / "private-name"
    path.write_text("secret abc")
    name = "print(os.path.realpath('/dev/stdin'), os.fstat(0).st_mtime > 1)"
    os.utime(path, (1, 1))
    with path.open("r+b", buffering=0) as file:
        file.seek(7)
        done = cli("run", "-c", SPOIL + name, stdin=file)
    assert done.stdout == "[True, True, True, True, False] b'abc'\n/memfd:stdin (deleted) True\n", done.stderr
    assert path.read_text() == "secret abc"


def test_a_pipe_stays_a_pipe(box):
    assert cli("run", "-c", KIND, input="abc").stdout == "p abc\n"
    with box.session() as session:
        process = session.start(["python", "-c", KIND])
        process.write("abc")
        process.close_stdin()
        process.wait()
        assert process.read() == "p abc\n"


def test_a_file_that_is_too_large_to_copy_is_streamed(tmp_path):
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(2**30 + 1)
        assert cli("run", "-c", "import os; print(os.read(0, 2))", stdin=file).stdout == "b'\\x00\\x00'\n"
