"""A program cannot tell that `recover` saved it, and neither can its neighbours."""

import contextlib
import threading

import pytest

import hutch
from checkpoints.states import value

pytestmark = pytest.mark.needs_namespaces

FEW_DESCRIPTORS = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200)); files = []\n"
USE_ALL = "try:\n    while True: files.append(open('/dev/null'))\nexcept OSError: pass\n"


@pytest.mark.parametrize("kind", ["SOCK_DGRAM", "SOCK_SEQPACKET"])
def test_unread_datagrams_stay_as_they_were(session, kind):
    value(
        session,
        f"import socket; a, b = socket.socketpair(type=socket.{kind}); a.send(b'one'); a.send(b'two')",
    )
    reading = "[b.recv(9, socket.MSG_DONTWAIT).decode() for _ in 'ab']"
    assert value(session, reading, recover=True) == ["one", "two"]


def test_a_waiting_process_does_not_get_the_lock(session):
    locking = """
import fcntl, os, time
held = open("locked", "w")
held.write("x" * 2_000_000), held.flush(), fcntl.lockf(held, fcntl.LOCK_EX)
if os.fork() == 0:
    fcntl.lockf(open("locked", "a"), fcntl.LOCK_EX), open("taken", "w"), os._exit(0)
time.sleep(0.1)
"""
    value(session, locking)
    assert not value(session, "time.sleep(0.1); os.path.exists('taken')", recover=True)
    assert session.run("os.remove('locked'); os.abort()", recover=True).rolled_back
    assert value(session, "os.path.getsize('locked')") == 2_000_000


def test_unused_shared_memory_is_not_allocated():
    with hutch.Sandbox(timeout=120) as box, box.session(memory="128m") as session:
        if not session.run("import mmap; shared = mmap.mmap(-1, 30 << 20); shared[-1] = 7").ok:
            pytest.skip("sampled limits refuse shared anonymous memory")
        value(session, "data = b'x' * (108 << 20)")
        assert value(session, "shared[-1]", atomic=True) == 7


def test_a_program_may_run_out_of_descriptors(session):
    value(session, FEW_DESCRIPTORS + USE_ALL)
    assert value(session, "len(files) > 100", recover=True)
    value(session, "files.clear(); data = bytearray(b'x') * (4 << 20)")
    assert value(session, USE_ALL + "data += b'y' * (4 << 20); data.count(b'x')", atomic=True) == 4 << 20


def test_children_that_an_undo_killed_say_so(session):
    starting = """
import multiprocessing, os, subprocess, time
child = subprocess.Popen(["sleep", "99"])
status = open(f"/proc/{child.pid}/stat")
worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[99])
worker.start()
"""
    value(session, starting)
    assert session.run("os.abort()", recover=True).rolled_back
    assert value(session, "[child.wait(), worker.exitcode]") == [-9, -9]


@pytest.mark.slow
def test_a_thread_that_printed_between_snippets_does_not_hold_up_the_save(session):
    printing = (
        "import threading; threading.Timer(0.2, lambda: [print('x' * 999) for _ in range(400)]).start()"
    )
    value(session, printing)
    session.exec("sleep 1.5")
    assert value(session, "1 + 1", recover=True) == 2


@pytest.mark.slow
def test_a_save_that_does_not_fit_the_total_stops_no_neighbour():
    growing = "import time; held = [time.sleep(0.01) or b'y' * 100_000 for _ in range(150)]"
    with (
        hutch.Sandbox(total_memory="200m", timeout=120) as box,
        box.session() as large,
        box.session() as other,
    ):
        value(large, "data = b'x' * (120 << 20)")
        results = []
        neighbour = threading.Thread(target=lambda: results.append(other.run(growing)))
        neighbour.start()
        while neighbour.is_alive():
            assert value(large, "len(data)", recover=True) == 120 << 20
        assert results[0].ok


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.02, 0.05, 0.1])
def test_a_command_during_a_rollback_is_in_the_next_checkpoint(session, delay):
    def command():
        with contextlib.suppress(hutch.OptionError):  # it came before the new sandbox was there
            session.exec("echo > made")

    value(session, "import os; open('large', 'wb').write(b'x' * (80 << 20))")
    with session.checkpoint() as point:
        later = threading.Timer(delay, command)
        later.start()
        session.rollback(point)
        later.join()
    with session.fork() as fork:
        assert value(fork, "os.path.exists('made')") == value(session, "os.path.exists('made')")
