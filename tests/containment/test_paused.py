"""The clock does not run between a session's snippets, so the guest must not either."""

import time

import hutch
from containment.probes import program, said
from support import wait_until

LONGEST_GAP = """
    import threading
    gap = 0
    def watch():
        global gap
        last = time.monotonic()
        for _ in range(10_000):
            watching.set()
            time.sleep(0.005)
            now = time.monotonic()
            gap, last = max(gap, now - last), now
    watching = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    watching.wait()
"""
WAIT_FOR_GAP = """
    for _ in range(1000):
        if gap > 0.25:
            print("stood still")
            break
        time.sleep(0.005)
"""


def test_background_work_stands_still(tier_box, expect):
    with tier_box.session() as session:
        started = session.run(program(LONGEST_GAP))
        time.sleep(0.4)
        expect(said(session.run(program(WAIT_FOR_GAP)) if started.ok else started), "stood still")


# The timer is always about to send SIGCONT, and so does as soon as the guest is stopped.
SPIN_IN_THE_BACKGROUND = """
    import ctypes, signal, struct, threading
    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    assert library.timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
    def wind_up():
        if wake:
            assert library.timer_settime(timer, 0, struct.pack("4l", 0, 10**7, 0, 10**7), None) == 0
    def spin():
        end = time.monotonic() + 30
        while time.monotonic() < end:
            wind_up()
    signal.signal(signal.SIGCONT, lambda *_: None)
    wind_up()
    threading.Thread(target=spin, daemon=True).start()
"""


def is_ended_within(session, seconds):
    """Asking all the time also shows that requests for files do not put off the check."""
    end = time.monotonic() + seconds
    try:
        while time.monotonic() < end:
            session.write_file("probe", "")  # this does not wake it
            time.sleep(0.01)
    except hutch.SessionEndedError:
        return True
    return False


def test_with_no_cgroup_a_session_that_wakes_itself_is_ended():
    def restless_one_is_ended():
        with box.session() as restless:
            assert restless.run(program(SPIN_IN_THE_BACKGROUND, wake=True)).ok
            return is_ended_within(restless, 4)

    with hutch.Sandbox(cgroup_parent="none") as box, box.session() as obedient:
        assert obedient.run(program(SPIN_IN_THE_BACKGROUND, wake=False)).ok
        # A stop discards a SIGCONT that is already on its way, so the trick does not always work.
        wait_until(restless_one_is_ended, seconds=120)
        assert not is_ended_within(obedient, 0.05)
