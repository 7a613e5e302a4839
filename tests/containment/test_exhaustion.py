"""Hogs. Each stops by itself at a small bound, and is also run within its limit, as the control."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from containment.probes import inside, program

SPIN = "end = time.monotonic() + amount\nwhile time.monotonic() < end: pass"
HOLD = "\ntime.sleep(hold)"
# For each: the hog, its limits, an amount within them and one beyond, then the status and the limit named.
HOGS = {
    "sleep": ("time.sleep(amount)", {"timeout": 0.3}, 0, 20, "timeout", "timeout"),
    "loop": (SPIN, {"timeout": 0.3}, 0, 20, "timeout", "timeout"),
    "cpu": (SPIN, {"cpu_time": 0.3}, 0, 20, "cpu_limit", "cpu_time"),
    "regex": ("import re; re.match('(a+)+$', 'a' * amount + '!')", {"cpu_time": 0.3}, 5, 28, "cpu_limit", "cpu_time"),
    "cpu_in_children": (
        f"os.fork(); os.fork()\n{SPIN}", {"cpu_time": 0.3}, 0, 20, "cpu_limit", "cpu_time"),
    "memory": (
        "kept = [b'x' * (1 << 20) for _ in range(amount)]" + HOLD,
        {"memory": "64m"}, 8, 192, "memory_limit", "memory"),
    "memory_at_once": ("kept = b'x' * (amount << 20)" + HOLD, {"memory": "64m"}, 8, 192, "memory_limit", "memory"),
    "memory_in_children": (
        "for _ in range(amount):\n    if os.fork() == 0:\n        kept = b'x' * (24 << 20)\n        break" + HOLD,
        {"memory": "64m"}, 1, 6, "memory_limit", "memory"),
    "memory_in_files": (
        "with open('/tmp/a', 'wb') as file:\n    for _ in range(amount): file.write(bytes(1 << 20))" + HOLD,
        {"memory": "64m", "disk": "256m"}, 8, 192, "memory_limit", "memory"),
    "forks": (
        "for _ in range(amount):\n    if os.fork() == 0:\n        time.sleep(20)\n        os._exit(0)",
        {"processes": 8}, 4, 24, "error", "processes"),
    "threads": (
        "import threading\nfor _ in range(amount): threading.Thread(target=time.sleep, args=[20], daemon=True).start()",
        {"processes": 8}, 4, 24, "error", "processes"),
    "disk": (
        "for n in range(amount):\n    with open(f'/tmp/{n}' if n % 2 else str(n), 'wb') as file: file.write(bytes(1 << 20))",
        {"disk": "4m"}, 3, 6, "error", "disk"),
    "inodes": ("for n in range(amount): open(f'/tmp/{n}', 'w').close()", {"disk": "1m"}, 100, 2000, "error", "disk"),
    "stdout": ("for _ in range(amount): print('x' * 1023)", {"output": "64k"}, 60, 20000, "output_limit", "output"),
    "stderr": ("for _ in range(amount): os.write(2, bytes(1024))", {"output": "64k"}, 60, 20000, "output_limit", "output"),
}  # fmt: skip


def patient(limits, patience):
    scaled = {name: limits[name] * patience for name in ("timeout", "cpu_time") if name in limits}
    return {"timeout": 60 * patience, **limits, **scaled}


@pytest.mark.parametrize("case", HOGS)
def test_hogs(tier, pair_box, expect, case):
    hog, limits, within, beyond, status, limit = HOGS[case]
    limits = patient(limits, tier.patience)
    beyond = beyond * tier.patience if "time.monotonic" in hog or case == "sleep" else beyond
    with ThreadPoolExecutor(1) as thread:
        hogging = thread.submit(pair_box.run, program(hog, amount=beyond, hold=20 * tier.patience), **limits)
        assert inside(pair_box, "print(sum(range(1000)))") == "499500"
    result = hogging.result()
    expect((result.status, result.limits_hit), (status, [limit]), result.stderr[-500:])
    assert len(result.stdout_bytes) + len(result.stderr_bytes) <= 64 * 1024
    if result.limits_hit:
        # A busy machine can make any run late, so the control keeps every limit but the clock's.
        control = pair_box.run(
            program(hog, amount=within, hold=0), **{**limits, "timeout": 60 * tier.patience}
        )
        assert (control.status, control.limits_hit) == ("ok", []), control.stderr
