"""What the kernel counts for each user, and so for all of a Sandbox's runs together."""

import os

import pytest

import hutch
from containment.probes import REACHED, REFUSED, attempt, inside, program, running

UNTIL_REFUSED = """
    import signal, socket
    kept = []
    try:
        for _ in range({}):
            {}
    except OSError:
        pass
"""
QUEUE_A_SIGNAL = (
    "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN]); signal.raise_signal(signal.SIGRTMIN)"
)

# For each: how a run takes all that it can, and what its neighbour must still be able to do.
QUOTAS = {
    "signals": (
        UNTIL_REFUSED.format(2000, QUEUE_A_SIGNAL),
        f"import signal\nfor _ in range(50): {QUEUE_A_SIGNAL}",
    ),
    "terminals": (UNTIL_REFUSED.format(200, "os.openpty()"), "os.openpty()"),
    "descriptors": (UNTIL_REFUSED.format(2000, "os.dup(0)"), "[os.dup(0) for _ in range(100)]"),
    "processes": (
        UNTIL_REFUSED.format(40, "os.fork() or (time.sleep(60), os._exit(0))"),
        "[os.fork() or (time.sleep(60), os._exit(0)) for _ in range(6)]",
    ),
}


@pytest.mark.parametrize("case", QUOTAS)
def test_quotas(tier, pair_box, expect, case):
    take, need = program(QUOTAS[case][0]), attempt("import time\n" + QUOTAS[case][1])
    alone = inside(pair_box, need, processes=12)
    expect(alone, REACHED)
    if alone != REACHED:
        return
    with running(pair_box, take, tier, processes=12):
        is_shared = tier.differences.get(f"quota_is_shared:{case}", False)
        assert inside(pair_box, need, processes=12) == (REFUSED if is_shared else REACHED)
    runs_out = tier.differences.get(f"quota_runs_out:{case}", True)
    assert inside(pair_box, f"{take}\n{need}", processes=12) == (REFUSED if runs_out else REACHED)


# Each prints "full" once the kernel shows that the quota is used up.
FILL_FLIGHT = """
    import resource, socket
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    carrier, other = socket.socketpair()
    try:
        for _ in range(50):
            socket.send_fds(carrier, [b"x"], [0] * 100)
    except OSError:
        print("full")
"""
FILL_PIPES = """
    import fcntl
    for _ in range(40):
        ends = [end for _ in range(100) for end in os.pipe()]
        size = fcntl.fcntl(ends[-1], fcntl.F_GETPIPE_SZ)
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
        for end in ends:
            os.close(end)
        if size < 65536:
            print("full")
            break
"""
needs_a_spare_user = pytest.mark.skipif(os.geteuid() != 0, reason="it would use up this user's own quota")


@needs_a_spare_user
@pytest.mark.parametrize("options", [{}, {"explain": True}], ids=["forked", "explained"])
@pytest.mark.needs_namespaces
def test_runs_start_while_the_quota_of_descriptors_in_flight_is_used_up(options):
    """Cells are put together by passing descriptors, as the same user as their guests."""
    with hutch.Sandbox(concurrency=2, **options) as box, box.session() as session:
        assert session.run(program(FILL_FLIGHT)).stdout == "full\n"
        # More runs than there were spares.
        assert [inside(box, "print('next')") for _ in range(8)] == ["next"] * 8


@needs_a_spare_user
@pytest.mark.needs_namespaces
def test_pipes_work_while_their_quota_is_used_up(box):
    echo = "import subprocess; print(len(subprocess.check_output('cat', input=bytes(1 << 20))))"
    size = "import fcntl, os; print(fcntl.fcntl(os.pipe()[0], fcntl.F_GETPIPE_SZ))"
    with hutch.Sandbox() as crowded, crowded.session() as session:
        assert session.run(program(FILL_PIPES)).stdout == "full\n"
        assert inside(crowded, echo) == str(1 << 20)
        assert (inside(crowded, size), inside(box, size)) == ("8192", "65536")
