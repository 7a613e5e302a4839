"""Work and memory that a guest, or a run's own options, could push onto the supervisor."""

import pytest

import hutch

FORGER = """
import os, time
for _ in range(3000):
    os.write(63, (1 | 67 << 64).to_bytes(12, "little") + b"\\0")
    time.sleep(0.01)
"""


def test_a_session_that_reads_no_snippets_is_ended(box):
    with box.session() as honest:
        assert all(honest.run("pass", stdin=bytes(3 << 20)).ok for _ in range(3))
    with box.session() as forger, pytest.raises(hutch.SessionEndedError, match="stopped reading"):
        forger.run(FORGER)
        for _ in range(3):
            forger.run("pass", stdin=bytes(3 << 20))


@pytest.mark.slow
def test_variables_that_stall_the_start_cost_only_their_own_run():
    with hutch.Sandbox() as box, box.session() as neighbour:
        neighbour.run("x = 1")
        with pytest.raises(hutch.OptionError, match="did not start in time"):
            box.run("", env={"LD_PRELOAD": "/dev/stdin"}, timeout=0.1)
        assert neighbour.run("x").value == 1


def test_matching_globs_is_bounded(box):
    code = "for n in range(1000): open(f'{n:a>250}', 'w').close()"
    assert not box.run(code, collect=["*b"]).truncated
    assert box.run(code, collect=["*" + "a" * 127 + "b"] * 200).truncated


@pytest.mark.needs_namespaces  # only then are files kept in memory
def test_touching_a_given_file_does_not_free_its_memory(box):
    hog = "import time; kept = [b'x' * 2**20 for _ in range(45)]; time.sleep(0.5)"
    for change, status in [("os.remove('a')", "ok"), ("os.utime('a')", "memory_limit")]:
        with box.session(memory="64m", files={"a": bytes(40 << 20)}, collect=[]) as session:
            session.run(f"import os; {change}")
            assert session.run(hog).status == status


def test_huge_pages_are_refused(box):
    code = "import mmap; mmap.mmap(-1, 2**21, mmap.MAP_PRIVATE | {})"
    assert box.run(code.format(0)).ok
    assert box.run(code.format(0x40000)).error.type == "PermissionError"
