"""When a session's memory is full, its child processes are ended before its interpreter."""

import pytest

from support.tiers import every_tier

TIERS = [
    each
    if each.id == "container"
    else pytest.param(*each.values, id=each.id, marks=[*each.marks, pytest.mark.slow])
    for each in every_tier()
    if each.id != "wasm"
]
pytestmark = pytest.mark.parametrize("tier", TIERS, indirect=True, scope="session")

# A child takes 1 MiB at a time, up to its bound. It then says so, and lives until its input ends.
HELPERS = """
import subprocess, sys, time
CHILD = '''
import ctypes, sys, time
ctypes.CDLL(None).prctl(15, sys.argv[2].encode(), 0, 0, 0)  # PR_SET_NAME
held = []
for _ in range(int(sys.argv[1])):
    held.append(b"x" * 2**20)
    time.sleep(0.002)
print(flush=True)
sys.stdin.read()
'''
def start(megabytes, name="child"):
    command = [sys.executable, "-c", CHILD, str(megabytes), name]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def settled(child):
    child.stdout.readline()
    return child
def grow(megabytes):
    for _ in range(megabytes):
        kept.append(b"x" * 2**20)
        time.sleep(0.002)
kept = []
"""


@pytest.fixture
def session(tier, tier_box):
    with tier_box.session(memory="200m") as opened:
        assert opened.run(HELPERS).ok
        yield opened


def outcome(result):
    return result.status, result.limits_hit, result.session_ended


def test_a_child_that_fills_the_memory_is_ended(session):
    fitting = session.run("child = settled(start(50)); child.stdin.close(); child.wait()")
    assert (*outcome(fitting), fitting.value) == ("ok", [], False, 0)
    result = session.run("start(400).wait()")
    assert (*outcome(result), result.value) == ("ok", ["memory"], False, -9)
    assert outcome(session.run("grow(50)")) == ("ok", [], False)


def test_children_go_before_a_larger_interpreter(session):
    assert session.run("grow(130)").ok
    result = session.run("children = [start(100), start(100)]; [child.wait() for child in children]")
    assert (*outcome(result), result.value) == ("ok", ["memory"], False, [-9, -9])
    assert session.run("len(kept)").value == 130


def test_an_idle_child_makes_room_for_the_interpreter(session):
    result = session.run("child = settled(start(80)); grow(150); child.wait()")
    assert (*outcome(result), result.value) == ("ok", ["memory"], False, -9)


def test_the_service_goes_after_other_children(session):
    code = "service = settled(start(20, 'hutch-service')); child = settled(start(10)); grow(100)"
    assert outcome(session.run(code)) == ("ok", [], False)
    result = session.run("hog = start(200); hog.wait(), service.poll()")
    assert (*outcome(result), result.value) == ("ok", ["memory"], False, [-9, None])


def test_a_command_that_fills_the_memory_is_ended(session):
    assert outcome(session.exec(["python", "-c", "held = b'x' * (50 << 20)"])) == ("ok", [], False)
    result = session.exec(["python", "-c", "import time; held = b'x' * (400 << 20); time.sleep(20)"])
    assert (result.ok, result.limits_hit, result.session_ended) == (False, ["memory"], False)
    assert outcome(session.exec("true")) == outcome(session.run("kept")) == ("ok", [], False)


def test_a_background_process_is_ended_between_snippets(session):
    hog = session.start(["python", "-c", "import time; held = b'x' * (400 << 20); time.sleep(20)"])
    assert hog.wait(timeout=600) == -9
    assert outcome(session.run("kept")) == ("ok", [], False)


def test_an_interpreter_that_is_too_large_still_ends_the_session(session):
    result = session.run("child = settled(start(10)); grow(400); time.sleep(20)")
    assert outcome(result) == ("memory_limit", ["memory"], True)


def test_new_children_do_not_shield_the_interpreter(session):
    code = """
import os, signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(150):
    if os.fork() == 0:
        time.sleep(0.05)
        os._exit(0)
    grow(4)
time.sleep(20)
"""
    result = session.run(code)
    assert (result.status, result.session_ended) == ("memory_limit", True)


def test_a_single_run_ends_as_a_whole(tier_box):
    result = tier_box.run(HELPERS + "start(400).wait(); time.sleep(20)", memory="200m")
    assert (result.status, result.limits_hit) == ("memory_limit", ["memory"])
