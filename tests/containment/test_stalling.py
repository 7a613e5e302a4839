"""A guest that tries to hold up or break what watches it. Each trick lets go by itself after `bound`."""

import pytest

from containment.probes import REACHED, REFUSED, attempt, inside, outside, program

# While these wait for their socket, the kernel holds a lock that the pipe's other end needs too.
HOLD_A_PIPE = """
    import socket, struct
    quiet, other = socket.socketpair()
    quiet.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", int(bound), 0))
    for _ in range(3):
        print('for the supervisor to fetch')
    {}
"""
# Whoever drops the last copy of a lingering socket waits for it, and that is whoever reads the message.
SEND_A_LINGERING_SOCKET = """
    import socket, struct
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    client.setblocking(False)
    try:
        for _ in range(1000):
            client.send(bytes(1 << 16))
    except BlockingIOError:
        pass
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, int(bound)))
    parcel, holder = socket.socketpair()
    socket.send_fds(parcel, [b"x"], [client.fileno()])
    client.close()
    control = socket.socket(fileno=63)
    control.sendall(struct.pack("<III", 1 << 20, 0, 38) + bytes(1 << 17))
    socket.send_fds(control, [b"x"], [holder.fileno()])
    holder.close()
"""
TRICKS = {
    "splice": HOLD_A_PIPE.format("os.splice(quiet.fileno(), 1, 1)"),
    "sendfile": HOLD_A_PIPE.format("os.sendfile(1, quiet.fileno(), None, 1)"),
    "linger": SEND_A_LINGERING_SOCKET,
    "chatter": """
        end = time.monotonic() + bound
        while time.monotonic() < end:
            os.write(63, (b"\\1\\0\\0\\0" b"\\0\\0\\0\\0" b"\\x44\\0\\0\\0" b"\\xff") * 5000)
    """,
}


@pytest.mark.parametrize("case", TRICKS)
def test_the_supervisor_cannot_be_held_up(tier, tier_box, case):
    """If it were, the guest would get to the end of its bound, long after its deadline."""
    bound = 20 * tier.patience
    trick = program("end = time.monotonic() + bound", bound=bound) + "\n" + attempt(TRICKS[case])
    wait = "time.sleep(max(0, end - time.monotonic()))\nopen('outlived', 'w').close()"
    result = tier_box.run(trick + wait, timeout=0.3 * tier.patience)
    assert (result.status, result.files) == ("timeout", {})
    assert "Error" not in result.stdout  # a mistake in the trick, which `attempt` prints by name
    assert result.usage.wall_ms < bound * 1000


def test_a_chattering_child_does_not_delay_the_result(tier, tier_box, expect):
    bound = 20 * tier.patience
    code = program("if os.fork():\n    time.sleep(0.05)\n    os._exit(3)\n", bound=bound)
    result = tier_box.run(code + attempt(TRICKS["chatter"]), timeout=3 * bound)
    expect((result.status, result.exit_code), ("error", 3))
    assert result.usage.wall_ms < bound * 1000


def test_files_can_still_be_sent(tier_box, expect):
    code = attempt("""
        import shutil, socket
        open("a", "w").write("data")
        left, right = socket.socketpair()
        left.sendfile(open(shutil.copyfile("a", "b"), "rb"))
        assert right.recv(10) == b"data"
    """)
    expect(inside(tier_box, code), REACHED)


# Each sets what is there already, so it would do no harm if it went through.
MEDDLING = {
    "limits": "from resource import *; prlimit(pid, RLIMIT_CPU, getrlimit(RLIMIT_CPU))",
    "priority": "os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid))",
    "affinity": "os.sched_setaffinity(pid, os.sched_getaffinity(pid))",
    "memory": "open(f'/proc/{pid}/mem', 'rb')",
}


@pytest.mark.parametrize("case", MEDDLING)
def test_the_cells_init_is_out_of_reach(tier_box, expect, case):
    """A guest that could get its init killed would turn its result into an error of hutch's."""
    on_itself = attempt("pid = os.getpid()\n" + MEDDLING[case])
    assert outside(on_itself) == REACHED
    expect(inside(tier_box, attempt(MEDDLING[case], pid=1)), REFUSED)
