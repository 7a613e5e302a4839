"""Usage: soak.py RUNS

Mixed runs from 32 threads. It fails on a wrong verdict, or if anything grows after the first fifth.
"""

import collections
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hutch
from support.processes import cgroups, descendants, factory, template

THREADS = 32
HOG = "import time\nkept = [b'x' * 2**20 for _ in range(48)]\ntime.sleep(5)"
SPIN = "import time\nwhile time.process_time() < 3: pass"
# weight, program, options, status, stdout
KINDS = [
    (700, "print({n})", {}, "ok", "{n}\n"),
    (100, "print(input()[::-1])", {"stdin": "ab"}, "ok", "ba\n"),
    (70, "print(open('a').read()); open('b', 'w').write('{n}')", {"files": {"a": "in"}}, "ok", "in\n"),
    (60, "raise ValueError({n})", {}, "error", ""),
    (20, "import os; os.kill(os.getpid(), 15)", {}, "crashed", ""),
    (20, "print('x' * 2000)", {"output": 1000}, "output_limit", "x" * 1000),
    (12, "import os, time\nif not os.fork(): time.sleep(20)", {}, "ok", ""),
    (8, "import time; time.sleep(20)", {"timeout": 0.005}, "timeout", ""),
    (2, SPIN, {"cpu_time": 0.01}, "cpu_limit", ""),
    (2, HOG, {"memory": "16m"}, "memory_limit", ""),
    (6, None, {}, "ok", "{n}\n"),  # a session
]


def one(box, number):
    _, code, options, status, stdout = random.Random(number).choices(KINDS, [kind[0] for kind in KINDS])[0]
    if code is None:
        with box.session() as session:
            session.run(f"n = {number}")
            result = session.run("print(n)")
    else:
        result = box.run(code.replace("{n}", str(number)), **options)
    right = (result.status, result.stdout) == (status, stdout.replace("{n}", str(number)))
    if not right:
        print(f"run {number}: {code!r} gave {result}")
    return status if right else "wrong"


def holdings(supervisor):
    """What the Sandbox holds, measured once its number of processes has stopped changing."""
    history = []
    while len(history) < 5 or len(set(history[-5:])) > 1:
        history.append(len(descendants(supervisor)))
        time.sleep(0.2)
    own = [os.getpid(), supervisor, factory(supervisor), template(supervisor)]
    return {
        "memory_kib": sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4 for pid in own),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in own),
        "mounts": sum(Path(f"/proc/{pid}/mountinfo").read_text().count("\n") for pid in own),
        "processes": history[-1],
        "cgroups": len(cgroups(supervisor)),
    }


def grown_between(before, after, **more_slack):
    # The number of cells made in advance varies a little, and so does the size of a heap.
    slack = {"memory_kib": 2048, "descriptors": 80, "mounts": 0, "processes": 10, "cgroups": 25, **more_slack}
    return [name for name in slack if after[name] > before[name] + slack[name]]


def soak(runs):
    """Returns the verdicts, and what grew."""
    verdicts, marks = collections.Counter(), []
    with hutch.Sandbox() as box, ThreadPoolExecutor(THREADS) as threads:
        for start, end in [(0, runs // 5), (runs // 5, runs)]:

            def share(thread, start=start, end=end):
                return collections.Counter(one(box, n) for n in range(start + thread, end, THREADS))

            verdicts += sum(threads.map(share, range(THREADS)), collections.Counter())
            marks.append(holdings(box._supervisor.pid))
            print(f"after {end:,} runs: {marks[-1]}", flush=True)
    return verdicts, grown_between(*marks)


if __name__ == "__main__":
    verdicts, grown = soak(int(sys.argv[1]))
    print(f"verdicts: {dict(verdicts)}; grown: {grown or 'nothing'}")
    sys.exit(bool(verdicts["wrong"] or grown))
