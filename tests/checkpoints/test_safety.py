"""A checkpoint's bytes are the guest's. Here the guest saves in its own way."""

import gc
import os

import pytest

import hutch
from checkpoints.states import value
from support import wait_until
from support.processes import checkpoint_bytes

pytestmark = pytest.mark.needs_namespaces

# It takes the place of the agent's `_save`. `then` runs with the parts' descriptors in `parts`.
OWN_SAVE = """
import os, socket, struct
agent = __import__("_hutch.host", fromlist=["*"])
STORE, SAVED, DONE = {numbers}
held = []
def save():
    with socket.socket(fileno=os.dup(63)) as control:
        parts = socket.recv_fds(control, 32, 16)[1]
    agent.channel.receive()
    held.extend(parts)
    {then}
    agent.channel.send(SAVED, struct.pack("I", {used}))
    agent.channel.receive()
    agent.channel.send(DONE, b"0")
agent._save = save
"""
COPY = "data = os.pread(parts[0], 1 << 30, 0)"
STORE_DATA = "for at in range(0, len(data), 1 << 18): agent.channel.send(STORE, data[at : at + (1 << 18)])"


def with_own_save(session, *then, used=0):
    numbers = hutch._wire.GUEST_STORE, hutch._wire.GUEST_SAVED, hutch._wire.GUEST_DONE
    value(session, OWN_SAVE.format(numbers=numbers, then="\n    ".join(then), used=used))


def is_broken(box, checkpoint):
    try:
        with box.session(checkpoint=checkpoint) as loaded:
            return loaded.run("x", timeout=10).value != 1
    except (hutch.CheckpointError, hutch.SessionEndedError):
        return True


def stored_bytes(box):
    if os.geteuid() != 0:
        pytest.skip("only root can see the supervisor's descriptors")
    return checkpoint_bytes(box._supervisor.pid)


@pytest.mark.parametrize(
    "forging",
    [
        "data = os.urandom(100_000)",
        "data = b''",
        f"{COPY}[:-100]",
        COPY,
    ],
    ids=["random", "empty", "cut", "missing-a-part"],
)
def test_a_forged_checkpoint_harms_only_the_sandbox_that_loads_it(box, session, forging):
    value(session, "x = 1")
    with session.checkpoint() as honest, session.fork() as sibling:
        with_own_save(session, forging, STORE_DATA)
        with session.checkpoint() as forged:
            assert is_broken(box, forged)
        assert value(sibling, "x") == value(session, "x") == 1
        assert not is_broken(box, honest)


def test_a_guest_cannot_change_a_part_that_others_use(session):
    attempts = """
import mmap
def outcomes(fd):
    link = f"/proc/self/fd/{fd}"
    found = []
    for attempt in [
        lambda: os.pwrite(fd, b"x", 0),
        lambda: os.ftruncate(fd, 1),
        lambda: os.posix_fallocate(fd, 0, 1),
        lambda: mmap.mmap(fd, 1),
        lambda: os.open(link, os.O_RDWR),
        lambda: os.truncate(link, 1),
        lambda: os.fchmod(fd, 0o700),
        lambda: os.utime(fd),
    ]:
        try:
            attempt()
            found.append("done")
        except OSError:
            found.append("refused")
    return found
"""
    value(session, "x = 1")
    with session.fork() as sibling:
        with_own_save(session, "data = b'abc'", STORE_DATA, used=0xFFFF)
        session.checkpoint().close()
        assert value(session, f"{attempts}\noutcomes(os.open('own', os.O_RDWR | os.O_CREAT))") == ["done"] * 8
        assert value(session, "[outcomes(fd) for fd in held]") == [["refused"] * 8] * 2
        assert value(sibling, "x") == 1


def test_a_part_is_freed_even_if_a_guest_holds_on_to_it(session):
    with_own_save(session, "data = b'x' * (5 << 20)", STORE_DATA)
    for _ in range(3):
        session.checkpoint().close()
        value(session, "pass")
    sizes = "sorted(os.fstat(fd).st_size >> 20 for fd in held)"
    wait_until(lambda: value(session, sizes) == [0, 0, 0, 0, 5])


def test_a_guest_cannot_store_more_than_its_memory_allows(box):
    with box.session(memory="32m") as session:
        with_own_save(session, "for _ in range(800): agent.channel.send(STORE, bytes(1 << 18))")
        with pytest.raises(hutch.CheckpointError, match="too large; raise memory"):
            session.checkpoint()
        assert value(session, "os.fstat(held[0]).st_size") < 120 << 20


def test_a_guest_cannot_gather_parts_beyond_its_memory(box):
    with box.session(memory="32m") as session:
        with_own_save(session, "for _ in range(160): agent.channel.send(STORE, bytes(1 << 18))", used=0xFFFF)
        for _ in range(2):
            assert session.run("pass", atomic=True).ok
        with pytest.raises(hutch.CheckpointError, match="too large; raise memory"):
            session.run("pass", atomic=True)


@pytest.mark.slow
def test_a_save_that_never_ends_is_stopped(box):
    with box.session(memory="32m") as session:
        with_own_save(session, "import time; time.sleep(60)")
        with pytest.raises(hutch.SessionEndedError, match="timeout"):
            session.checkpoint()


def test_a_snippet_cannot_store_anything(session):
    with_own_save(session)
    assert session.run("agent.channel.send(STORE, b'x'); import time; time.sleep(30)").session_ended


def test_checkpoints_count_towards_total_memory_until_they_are_freed():
    with hutch.Sandbox(total_memory="200m", timeout=120) as box, box.session() as session:

        def another():
            value(session, "data = None; data = b'x' * (50 << 20)")
            return session.checkpoint()

        points = [another(), another()]
        with pytest.raises(hutch.CheckpointError, match="total_memory"):
            another()
        assert value(session, "len(data)") == 50 << 20
        points.pop(0).close()
        points.append(another())
        del points[0]  # never closed
        gc.collect()
        points.append(another())


def test_memory_comes_back_when_the_last_user_has_gone():
    with hutch.Sandbox(timeout=120) as box:
        with box.session() as session:
            value(session, "data = b'x' * (40 << 20)")
            point, forks = session.checkpoint(), [session.fork() for _ in range(8)]
        assert 40 << 20 < stored_bytes(box) < 60 << 20
        point.close()
        assert [value(fork, "data.count(b'x')") for fork in forks] == [40 << 20] * 8
        for fork in forks:
            fork.close()
        wait_until(lambda: stored_bytes(box) == 0)


def test_an_unused_checkpoint_expires_with_its_sessions_lifetime():
    with hutch.Sandbox() as box:
        with box.session(lifetime=2) as session:
            point = session.checkpoint()
        assert stored_bytes(box) > 0
        wait_until(lambda: stored_bytes(box) == 0)
        with pytest.raises(hutch.CheckpointError, match="lifetime"):
            box.session(checkpoint=point)


def test_a_restored_guest_is_confined_as_any_other(box, session):
    probe = """
import os, re
status = open("/proc/self/status").read()
found = re.findall(r"^(?:Cap\\w+|NoNewPrivs|Seccomp\\w*|Uid|Pid):.*", status, re.M)
[found, open("/proc/self/limits").read(), sorted(os.listdir("/proc/self/fd")), os.listdir("/")]
"""
    expected = value(session, probe)
    with session.fork() as fork:
        assert value(fork, probe) == expected
    assert "checkpoints" not in expected[3]


def test_checkpoint_memory_caps_checkpoints_alone():
    with hutch.Sandbox(checkpoint_memory="32m", timeout=120) as box, box.session() as session:
        session.checkpoint().close()
        value(session, "data = b'x' * (40 << 20)")
        with pytest.raises(hutch.CheckpointError, match="checkpoint_memory"):
            session.checkpoint()
        assert value(session, "len(data)", recover=True) == 40 << 20


def test_cpu_time_that_a_guest_spends_in_a_save_is_in_its_usage(session):
    burning = "until = time.process_time() + 0.2", "while time.process_time() < until: pass"
    with_own_save(session, "import time", *burning)
    assert session.run("1", recover=True).usage.cpu_ms >= 150


def test_a_message_that_began_in_a_save_is_dropped_after_it(session):
    straddling = f"""
import os, socket
agent = __import__("_hutch.host", fromlist=["*"])
def save():
    with socket.socket(fileno=os.dup(63)) as control:
        socket.recv_fds(control, 32, 16)
    agent.channel.receive()
    (near, far), kept = socket.socketpair(), os.dup(63)
    os.dup2(near.fileno(), 63)
    agent.channel.send({hutch._wire.GUEST_DONE}, b"0")
    agent.channel.send({hutch._wire.GUEST_STORE}, b"x" * 1000)
    os.dup2(kept, 63)
    os.write(63, far.recv(9999)[:-1])
agent._save = save
"""
    value(session, straddling)
    kinds, take = [], hutch._answer.Answer.take
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hutch._answer.Answer, "take", lambda *given: kinds.append(given[1]) or take(*given))
        assert value(session, "os.write(63, b'x'); 7", recover=True) == 7
    assert kinds
    assert hutch._wire.GUEST_STORE not in kinds
