"""A session runs between calls only for its client's sake, and within its limits."""

import time

import pytest

import hutch
from support import wait_until
from workspace.shells import HEARTBEAT, ON_EVERY_TIER_WITH_PROCESSES

pytestmark = ON_EVERY_TIER_WITH_PROCESSES
BEATING_THREAD = """
import threading, time
def beat():
    with open("beat", "ab", buffering=0) as file:
        for _ in range(1500):
            file.write(b".")
            time.sleep(0.02)
threading.Thread(target=beat, daemon=True).start()
"""


def grows_by_itself(session, tier):
    """Reading a plain file of the working folder does not wake a session."""
    before = session.read_file("beat")
    time.sleep(0.3 * tier.patience)
    return session.read_file("beat") != before


def test_it_runs_only_while_a_background_process_lives(session, tier):
    session.exec(f"echo > beat; ({HEARTBEAT.format('beat')}) &")
    assert not grows_by_itself(session, tier)
    process = session.start("sleep 60")
    wait_until(lambda: grows_by_itself(session, tier))
    process.kill()
    assert not grows_by_itself(session, tier)


def test_keep_running_lasts_until_all_that_was_left_has_ended(session, tier):
    session.exec("echo > beat")
    session.exec("true", keep_running=True)
    assert session.run(BEATING_THREAD).ok  # it only shows whether the session is paused
    assert not grows_by_itself(session, tier)
    pids = [session.exec("sleep 60 & echo $!", keep_running=True).stdout.strip() for _ in range(2)]
    session.exec(["sh", "-c", 'kill "$0"', pids[0]])
    if session.exec("printenv HUTCH_COMMAND").ok:  # an old gVisor, which has no subreapers
        assert not grows_by_itself(session, tier)
        return
    wait_until(lambda: grows_by_itself(session, tier))
    session.exec(["sh", "-c", 'kill "$0"', pids[1]])
    wait_until(lambda: not grows_by_itself(session, tier))


def test_background_work_keeps_to_cpus(tier_box, tier):
    spin = "from time import *\nend = monotonic() + 1\nwhile monotonic() < end: pass\nprint(process_time())"
    with tier_box.session(cpus=0.25) as session:
        session.exec("true")
        started = time.monotonic()
        process = session.start(["python", "-Sc", spin])
        process.wait()
        assert float(process.read()) < 0.25 * (time.monotonic() - started) + 0.15 * tier.patience


def test_a_background_process_holds_off_idle_timeout_but_not_lifetime(tier_box, tier):
    with tier_box.session(idle_timeout=0.2 * tier.patience, lifetime=1.5 * tier.patience) as session:
        process = session.start("sleep 100")
        time.sleep(0.5 * tier.patience)
        assert process.poll() is None
        with pytest.raises(hutch.SessionEndedError):
            process.wait()


def test_the_files_of_an_ended_session_expire(tier_box, tier):
    def has_expired():
        time.sleep(0.6 * tier.patience)
        try:
            return session.list_files() and False
        except hutch.SessionEndedError:
            return True

    with tier_box.session(idle_timeout=0.3 * tier.patience, memory="64m", files={"a": ""}) as session:
        assert session.run("import time; hog = b'x' * (200 << 20); time.sleep(20)").session_ended
        assert session.list_files() == ["a"]
        wait_until(has_expired, 60)


def test_a_command_does_not_make_the_interpreter_s_process_group_an_orphan(tier_box):
    """An orphaned group gets SIGHUP if one member exits while another is stopped, as in a pause."""
    code = """
        import signal, subprocess, time
        stopped = subprocess.Popen(["sleep", "20"])
        for _ in range(3):
            stopped.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            subprocess.run(["true"])
    """
    with tier_box.session() as session:
        assert session.exec("true").ok
        result = session.run(code)
    assert (result.status, result.signal) == ("ok", None)
