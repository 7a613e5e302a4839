"""`total_memory` and `total_processes` cap all of a Sandbox's runs and sessions together."""

import contextlib
import time

import pytest

import hutch

HOLD = "kept = bytearray(b'x') * ({} << 20)"
HOLD_AND_WAIT = HOLD + "\nimport time; time.sleep(20)"
CHILDREN = """
import os, time
for _ in range({}):
    if os.fork() == 0:
        time.sleep(60)
        os._exit(0)
"""
LIMITERS = pytest.mark.parametrize("options", [{}, {"cgroup_parent": "none"}], ids=["found", "none"])


def fill(box, stack, code, most):
    """Opens sessions that each run `code`, until one is stopped or refused. Returns the others, and why."""
    sessions = []
    for _ in range(most):
        try:
            session = stack.enter_context(box.session())
        except hutch.SandboxError as refusal:
            return sessions, refusal
        if not (result := session.run(code, timeout=120)).ok:
            return sessions, result
        sessions.append(session)
    return sessions, None


def test_idle_sessions_cannot_hold_more_memory_than_the_total(tier):
    """Seven sessions need more than one kernel, in the tiers that have kernels."""
    own_mib = 250 if tier.name == "wasm" else 0  # Node's
    with (
        tier.open(total_memory=(200 + 2 * own_mib) << 20, concurrency=1) as box,
        contextlib.ExitStack() as stack,
    ):
        sessions, stopped = fill(box, stack, HOLD.format(30), most=12)
        if isinstance(stopped, hutch.SandboxError):  # even an empty session may no longer fit
            assert "total_memory" in str(stopped)
        else:
            assert (stopped.status, stopped.limits_hit) == ("memory_limit", ["total_memory"])
            assert stopped.session_ended
        assert len(sessions) >= 2
        assert own_mib or len(sessions) <= 200 // 30
        assert [session.run("len(kept)").value for session in sessions] == [30 << 20] * len(sessions)


@LIMITERS
def test_control_without_a_total_they_all_fit(options):
    with hutch.Sandbox(**options) as box, contextlib.ExitStack() as stack:
        assert fill(box, stack, HOLD.format(30) + CHILDREN.format(4), most=8)[1] is None


@LIMITERS
def test_a_run_that_grows_past_the_total_is_stopped_and_closing_a_session_makes_room(options):
    with hutch.Sandbox(total_memory="100m", **options) as box:
        with box.session() as session:
            assert session.run(HOLD.format(60)).ok
            result = box.run(HOLD_AND_WAIT.format(60))
            assert (result.status, result.limits_hit) == ("memory_limit", ["total_memory"])
            assert session.run("len(kept)").value == 60 << 20
        assert box.run(HOLD.format(60) + "\nimport time; time.sleep(0.1)").ok


@LIMITERS
def test_memory_that_a_session_freed_is_not_counted(options):
    with (
        hutch.Sandbox(total_memory="100m", **options) as box,
        box.session() as first,
        box.session() as second,
    ):
        assert first.run(HOLD.format(60)).ok and first.run("del kept").ok
        assert second.run(HOLD.format(60)).ok


@LIMITERS
def test_pages_that_processes_share_are_counted_once(options):
    with hutch.Sandbox(total_memory="100m", **options) as box, box.session() as session:
        assert session.run(HOLD.format(40) + CHILDREN.format(4) + "time.sleep(0.1)").ok


@LIMITERS
def test_idle_sessions_cannot_hold_more_processes_than_the_total(options):
    with hutch.Sandbox(total_processes=12, **options) as box, contextlib.ExitStack() as stack:
        sessions, stopped = fill(box, stack, CHILDREN.format(4), most=5)
        assert (len(sessions), stopped.status, stopped.limits_hit) == (2, "crashed", ["total_processes"])
        assert all(session.run("1").ok for session in sessions)


@pytest.mark.parametrize(("option", "value"), [("total_processes", 4), ("total_memory", "8m")])
def test_sessions_that_never_run_are_counted_too(option, value):
    with hutch.Sandbox(**{option: value}) as box, contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(box.session()) for _ in range(4)]
        with pytest.raises(hutch.SandboxError, match=option):
            box.session()
        sessions[0].close()
        box.session().close()


@pytest.mark.needs_namespaces  # only then are files kept in memory
def test_files_that_the_host_writes_are_counted():
    megabytes = bytes(20 << 20)
    with hutch.Sandbox(total_memory="50m") as box, box.session(files={"a": megabytes}) as session:
        session.write_file("b", megabytes[: 10 << 20])
        for _ in range(3):
            session.write_file("b", megabytes[: 10 << 20])  # the same file again takes no more
        with pytest.raises(hutch.OptionError, match="total_memory"):
            session.write_file("c", megabytes + megabytes[: 5 << 20])
        with pytest.raises(hutch.SandboxError, match="total_memory"):
            box.session(files={"a": megabytes + megabytes[: 5 << 20]})
        assert sorted(session.list_files()) == ["a", "b"]


@LIMITERS
def test_a_session_that_never_runs_counts_as_what_it_holds(options):
    """A fresh interpreter with these preloads holds over 8 MiB."""
    heavy = {"fresh": True, "preload": ["asyncio", "unittest", "decimal"], "total_memory": "24m"}
    with hutch.Sandbox(**heavy, **options) as box, contextlib.ExitStack() as stack:
        stack.enter_context(box.session())
        with pytest.raises(hutch.SandboxError, match="total_memory"):
            for _ in range(4):
                stack.enter_context(box.session())


WAKES_AND_GROWS = """
import ctypes, signal, struct, threading, time
def grow():
    global kept
    time.sleep(0.2)
    kept = b"x" * (8 << 20)
threading.Thread(target=grow, daemon=True).start()
signal.signal(signal.SIGCONT, lambda *_: None)
libc, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
libc.timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
libc.timer_settime(timer, 0, struct.pack("4l", 0, 100_000_000, 0, 300_000_000), None)
"""


@pytest.mark.parametrize("total", ["64m", "8m"])
def test_with_no_cgroup_a_session_that_wakes_itself_to_grow_is_counted(total):
    with hutch.Sandbox(cgroup_parent="none", total_memory=total) as box, box.session() as session:
        assert session.run(WAKES_AND_GROWS).ok
        time.sleep(2)
        if total == "64m":
            assert session.run("len(kept)").value == 8 << 20
        else:
            with pytest.raises(hutch.SessionEndedError):
                session.run("1")
