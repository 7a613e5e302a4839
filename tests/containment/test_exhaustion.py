"""Hogs. Each stops by itself at a small bound, and is also run within its limit, as the control."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from containment.probes import inside, program


class Hog(NamedTuple):
    code: str
    limits: dict  # the first is the one that it meets
    within: int  # values of `amount`
    beyond: int
    status: str


SPIN = "end = time.monotonic() + amount * patience\nwhile time.monotonic() < end: pass"
HOLD = "\ntime.sleep(hold)"
# With SIGCHLD ignored, the kernel adds a child's time to nobody's account.
UNRECORDED_CHILDREN = """
    import signal
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    end = time.monotonic() + amount * patience
    while time.monotonic() < end:
        done, working = os.pipe()
        if os.fork() == 0:
            while time.process_time() < 0.008:
                pass
            os._exit(0)
        os.close(working)
        os.read(done, 1)
        os.close(done)
"""
MEMORY_IN_CHILDREN = """
    for _ in range(amount):
        if os.fork() == 0:
            kept = b"x" * (24 << 20)
            break
    time.sleep(hold)
"""
# Once the first thread has exited, the process's own entry in /proc shows no memory.
MEMORY_BEHIND_A_DEAD_THREAD = """
    import ctypes, threading
    def grow():
        time.sleep(0.02)
        kept = b"x" * (amount << 20)
        time.sleep(hold)
        os._exit(0)
    threading.Thread(target=grow).start()
    ctypes.CDLL(None).syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)
"""
MEMORY_IN_FILES = """
    with open(f"{tmp}/a", "wb") as file:
        for _ in range(amount):
            file.write(bytes(1 << 20))
    time.sleep(hold)
"""
FORKS = """
    for _ in range(amount):
        if os.fork() == 0:
            time.sleep(20 * patience)
            os._exit(0)
"""
THREADS = """
    import threading
    for _ in range(amount):
        threading.Thread(target=time.sleep, args=[20 * patience], daemon=True).start()
"""
FILES = """
    for n in range(amount):
        with open(f"{tmp}/{n}" if n % 2 else str(n), "wb") as file:
            file.write(bytes(1 << 20))
"""
CLOCK, CPU, MEMORY, OUTPUT = {"timeout": 0.2}, {"cpu_time": 0.2}, {"memory": "64m"}, {"output": "64k"}
HOGS = {
    "sleep": Hog("time.sleep(amount * patience)", CLOCK, 0, 20, "timeout"),
    "loop": Hog(SPIN, CLOCK, 0, 20, "timeout"),
    "cpu": Hog(SPIN, CPU, 0, 40, "cpu_limit"),
    "regex": Hog("import re; re.match('(a+)+$', 'a' * amount + '!')", CPU, 5, 28, "cpu_limit"),
    "cpu_in_children": Hog("os.fork(); os.fork()\n" + SPIN, CPU, 0, 40, "cpu_limit"),
    "cpu_in_unrecorded_children": Hog(UNRECORDED_CHILDREN, CPU, 0, 40, "cpu_limit"),
    "memory": Hog("kept = [b'x' * (1 << 20) for _ in range(amount)]" + HOLD, MEMORY, 8, 192, "memory_limit"),
    "memory_at_once": Hog("kept = b'x' * (amount << 20)" + HOLD, MEMORY, 8, 192, "memory_limit"),
    "memory_in_children": Hog(MEMORY_IN_CHILDREN, MEMORY, 1, 6, "memory_limit"),
    "memory_behind_a_dead_thread": Hog(MEMORY_BEHIND_A_DEAD_THREAD, MEMORY, 8, 192, "memory_limit"),
    "memory_in_files": Hog(MEMORY_IN_FILES, {**MEMORY, "disk": "256m"}, 8, 192, "memory_limit"),
    "forks": Hog(FORKS, {"processes": 8}, 4, 24, "error"),
    "threads": Hog(THREADS, {"processes": 8}, 4, 24, "error"),
    "disk": Hog(FILES, {"disk": "4m"}, 3, 6, "error"),
    "inodes": Hog(
        "for n in range(amount): open(f'{tmp}/{n}', 'w').close()", {"disk": "1m"}, 100, 2000, "error"
    ),
    "stdout": Hog("for _ in range(amount): print('x' * 1023)", OUTPUT, 60, 20000, "output_limit"),
    "stderr": Hog("for _ in range(amount): os.write(2, bytes(1024))", OUTPUT, 60, 20000, "output_limit"),
}


@pytest.mark.parametrize("case", HOGS)
def test_hogs(tier, pair_box, expect, case):
    hog, patience = HOGS[case], tier.patience
    times = {name: hog.limits[name] * patience for name in ("timeout", "cpu_time") if name in hog.limits}
    limits = {"timeout": 60 * patience, **hog.limits, **times}
    with ThreadPoolExecutor(1) as thread:
        code = program(hog.code, amount=hog.beyond, hold=20 * patience, patience=patience)
        hogging = thread.submit(pair_box.run, code, **limits)
        assert inside(pair_box, "print(sum(range(1000)))") == "499500"
    result = hogging.result()
    expect((result.status, result.limits_hit), (hog.status, [next(iter(hog.limits))]), result.stderr[-500:])
    assert len(result.stdout_bytes) + len(result.stderr_bytes) <= 64 * 1024
    # A busy machine can make any run late, so the control has more time.
    roomy = {**limits, **{name: seconds * 100 for name, seconds in times.items()}}
    control = pair_box.run(program(hog.code, amount=hog.within, hold=0, patience=patience), **roomy)
    assert (control.status, control.limits_hit) == ("ok", []), control.stderr


def test_the_cpu_share_is_kept(tier, tier_box, expect):
    """A busy machine only makes the share smaller."""
    code = program("while time.process_time() < 0.25 * patience: pass", patience=tier.patience)
    usage = tier_box.run(code, cpus=0.25, timeout=60 * tier.patience).usage
    expect(0 < usage.cpu_ms < 0.5 * usage.wall_ms, True, usage)
