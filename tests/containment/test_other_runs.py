"""Nothing of one run is left for a later one, or shown to one that runs beside it."""

import socket

import pytest

from containment.probes import REACHED, REFUSED, attempt, inside, outside, program, running, said

SOCKET = "import socket; held = socket.socket({}); held.bind({}); held.listen()"
CONNECT = "import socket; socket.socket({}).connect({})"
MEMORY_SEARCH = """
    import ctypes
    start, rest = secret[:12].encode(), secret[12:].encode()
    # The two halves are joined the other way round only by whoever leaves them.
    def holds(line):
        span, mode = line.split()[:2]
        low, high = (int(each, 16) for each in span.split("-"))
        data = ctypes.string_at(low, high - low) if mode.startswith("rw") and high - low < 1 << 26 else b""
        return any(each.startswith(start) for each in data.split(rest + b"!")[1:])
    assert any(holds(line) for line in open("/proc/self/maps").readlines())
"""

# For each: how one run leaves a trace, and how another looks for it.
TRACES = {
    **{
        name: (f"open({folder} + '/' + secret, 'w').close()", f"os.stat({folder} + '/' + secret)")
        for name, folder in [
            ("workspace", "os.getcwd()"),
            ("tmp", "tmp"),
            ("shm", "'/dev/shm'"),
            ("home", "os.path.expanduser('~')"),
        ]
    },
    "module": ("os.trace = secret", "assert hasattr(os, 'trace')"),
    "variable": ("os.environ['TRACE'] = secret", "assert 'TRACE' in os.environ"),
    "umask": ("os.umask(0o713)", "assert os.umask(0) == 0o713"),
    "memory": ("kept = (secret[12:] + '!' + secret[:12]).encode()", MEMORY_SEARCH),
    "port": (SOCKET.format("", "('127.0.0.1', port)"), CONNECT.format("", "('127.0.0.1', port)")),
    "abstract_socket": (
        SOCKET.format("socket.AF_UNIX", "'\\0' + secret"),
        CONNECT.format("socket.AF_UNIX", "'\\0' + secret"),
    ),
    "process": (
        "import subprocess\n"
        "held = subprocess.Popen(['sh', '-c', 'read line', secret], stdin=subprocess.PIPE)\n"
        "while secret not in open(f'/proc/{held.pid}/cmdline').read(): pass",
        "assert any(secret in open(f'/proc/{p}/cmdline').read() for p in os.listdir('/proc') if p.isdigit())",
    ),
    "terminal": ("held = os.openpty()", "assert any(name.isdigit() for name in os.listdir('/dev/pts'))"),
}


@pytest.fixture
def port():
    """The test holds it, so a guest that had the host's network would reach nobody else."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("case", TRACES)
def test_traces(tier, pair_box, expect, secret, port, case):
    names = {"secret": secret, "port": port}
    leave, find = program(TRACES[case][0], **names), attempt(TRACES[case][1], **names)
    control = said(pair_box.run(f"{leave}\n{find}"))
    expect(control, REACHED)
    if control == REACHED:
        with running(pair_box, leave, tier):
            assert inside(pair_box, find) == REFUSED
        assert inside(pair_box, find) == REFUSED


def test_random_numbers_differ(tier_box):
    draws = {inside(tier_box, "import os, random; print(random.random(), os.urandom(8))") for _ in range(3)}
    assert len({draw.split()[0] for draw in draws}) == len({draw.split(maxsplit=1)[1] for draw in draws}) == 3


def test_unread_input_and_unsent_output_stay_with_their_run(tier_box, secret):
    first = tier_box.run(program("print(secret, end=''); os._exit(0)", secret=secret), stdin=secret)
    assert first.ok
    echo = "import sys; print(repr(sys.stdin.read()))"
    second = tier_box.run(echo)
    assert (second.stdout, second.stderr) == ("''\n", "")
    assert inside(tier_box, echo, stdin=secret) == repr(secret)


LOCK = "import fcntl; held = open(path); fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)"


def test_locks_in_a_mount_are_not_shared(tier, expect, decoy_file):
    shown = tier.place_for(decoy_file.parent)
    once, twice = (
        attempt(code, path=f"{shown}/secret.txt") for code in (LOCK, f"{LOCK}\nfirst = held\n{LOCK}")
    )
    with tier.open(mounts={decoy_file.parent: shown}, concurrency=2) as box, running(box, once, tier):
        twice, once = inside(box, twice), inside(box, once)
        expect((twice, once), (REFUSED, REACHED))
        assert outside(attempt(LOCK, path=str(decoy_file))) == (
            REFUSED if "namespaces" in tier.lacks else REACHED
        )
