"""Usage: forks.py FORKS

Each fork is made from an earlier one, which is then closed. It fails on a wrong answer, or if anything grows
after the first fifth.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import hutch
from soak.soak import grown_between, holdings
from support.processes import checkpoint_bytes

LINES = 4
START = "import random; n = 0; data = bytearray(4 << 20); log = open('log', 'wb', 0)"
STEP = "n += 1; data[random.randrange(len(data))] = 1; log.seek(0); log.write(b'%d' % n)"
SIZE = "import os; [len(open('/proc/self/maps').readlines()), len(os.listdir('/proc/self/fd'))]"


def descend(session, start, end):
    for n in range(start + 1, end + 1):
        with session:
            fork = session.fork()
        session = fork
        if n % 10 == 0 and not session.run("n = None; import os; os.abort()", atomic=True).rolled_back:
            raise RuntimeError(f"fork {n} was not rolled back")
        if (found := session.run(f"{STEP}\n[n, open('log').read()]")).value != [n, str(n)]:
            raise RuntimeError(f"fork {n} gave {found}")
    return session


def soak(forks):
    """Returns what grew."""
    each, marks = forks // LINES, []
    with hutch.Sandbox() as box, ThreadPoolExecutor(LINES) as threads:
        sessions = [box.session() for _ in range(LINES)]
        for session in sessions:
            session.run(START)
        for start, end in [(0, each // 5), (each // 5, each)]:
            sessions = list(threads.map(descend, sessions, [start] * LINES, [end] * LINES))
            mappings, descriptors = map(
                max, zip(*(session.run(SIZE).value for session in sessions), strict=True)
            )
            own = {"guest_mappings": mappings, "guest_descriptors": descriptors}
            marks.append(
                {
                    **holdings(box._supervisor.pid),
                    **own,
                    "stored_kib": checkpoint_bytes(box._supervisor.pid) >> 10,
                }
            )
            print(f"after {end * LINES:,} forks: {marks[-1]}", flush=True)
    # `data` is a thousand pages, each of which may come to be stored and mapped apart from its neighbours.
    return grown_between(*marks, guest_mappings=1500, guest_descriptors=0, stored_kib=LINES * 16384)


if __name__ == "__main__":
    grown = soak(int(sys.argv[1]))
    print(f"grown: {grown or 'nothing'}")
    sys.exit(bool(grown))
