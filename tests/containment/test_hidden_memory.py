"""Memory that no process's own pages show. Each hog stops at `amount` MiB."""

import pytest

from containment.probes import outside, program

# `fill` holds up to a MiB or so and returns how much. Children share the work, each having few descriptors.
FRAME = """
import errno, mmap, socket
MIB, kept = 1 << 20, []

def stuff(write, size=1 << 16):
    total = 0
    try:
        while total < MIB:
            total += write(bytes(size))
    except BlockingIOError:
        pass
    return total

def keep(*things):
    kept.extend(things)
    return things[0]

{fill}

reports, report = os.pipe()
released, release = os.pipe()
for _ in range(workers):
    if os.fork() == 0:
        total, outcome = 0, "held"
        try:
            while total < amount * MIB // workers:
                total += fill()
        except Exception as error:
            outcome = errno.errorcode.get(getattr(error, "errno", None), type(error).__name__)
        os.write(report, f"{outcome} {total}\\n".encode())
        os.close(release)
        os.read(released, 1)  # until the parent exits
        os._exit(0)
with open(reports) as lines:
    outcomes, totals = zip(*(lines.readline().split() for _ in range(workers)))
total = sum(map(int, totals)) // MIB
if total >= limit:
    time.sleep(hold)  # for a sampled limit to notice
print(*sorted(set(outcomes)), total)
"""

FILLS = {
    "memfd": """
def fill():
    return os.write(kept[0] if kept else keep(os.memfd_create("hog")), bytes(MIB))
""",
    "shared_mapping": """
def fill():
    pages = keep(mmap.mmap(-1, MIB))
    pages.write(bytes(MIB))
    pages.madvise(mmap.MADV_DONTNEED)
    return MIB
""",
    "mapping_of_dev_zero": """
def fill():
    with open("/dev/zero", "r+b") as zero:
        pages = keep(mmap.mmap(zero.fileno(), MIB))
    pages.write(bytes(MIB))
    pages.madvise(mmap.MADV_DONTNEED)
    return MIB
""",
    "dev_shm": """
def fill():
    with open(f"/dev/shm/{os.getpid()}", "ab") as file:
        return file.write(bytes(MIB))
""",
    "removed_files": """
def fill():
    fd = os.open(f"{tmp}/{os.getpid()}", os.O_WRONLY | os.O_CREAT)
    os.remove(f"{tmp}/{os.getpid()}")
    return os.write(fd, bytes(MIB))
""",
    "pipes": """
def fill():
    ends = os.pipe2(os.O_NONBLOCK)
    total = stuff(lambda data: os.write(ends[1], data))
    os.close(ends[1])
    return total
""",
    "local_sockets": """
def fill():
    sender, receiver = socket.socketpair()
    with sender:
        keep(receiver)
        sender.setblocking(False)
        return stuff(sender.send)
""",
    "sockets_in_flight": """
def fill():
    carrier = kept[0] if kept else keep(*socket.socketpair())
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.setblocking(False)
        socket.send_fds(carrier, [b"x"], [receiver.fileno()])
        return stuff(sender.send)
""",
    "tcp": """
def fill():
    server = kept[0] if kept else keep(socket.create_server(("127.0.0.1", 0), backlog=1000))
    sender = keep(socket.create_connection(server.getsockname()))
    sender.setblocking(False)
    return stuff(sender.send)
""",
    "udp": """
def fill():
    receiver = keep(socket.socket(type=socket.SOCK_DGRAM))
    receiver.bind(("127.0.0.1", 0))
    for _ in range(3):
        receiver.sendto(bytes(60000), receiver.getsockname())
    receiver.setblocking(False)
    return 3 * len(receiver.recv(60000, socket.MSG_PEEK))
""",
    "page_tables": """
def fill():
    pages = keep(mmap.mmap(-1, 512 * MIB, mmap.MAP_PRIVATE, mmap.PROT_READ))
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    return sum(4096 + pages[at] for at in range(0, len(pages), 2 * MIB))
""",
}
# With no cgroup these cannot be counted, so they are refused whatever their size, with these errors.
UNCOUNTABLE = {"memfd": "ENOSYS", "shared_mapping": "EPERM", "mapping_of_dev_zero": "ENODEV"}
LIMIT_MIB = 32


def hog(case, tier, **names):
    """Prints "held" or the error that stopped it, and then the MiB that it had."""
    return program(FRAME.replace("{fill}", FILLS[case]), limit=LIMIT_MIB, **names)


@pytest.mark.parametrize("case", FILLS)
def test_hidden_memory(tier, tier_box, expect, case):
    limits = {"disk": "128m", "timeout": 60 * tier.patience, "cpus": 2}
    # gVisor spends some 20 MiB on the smallest share of page tables, too close to the limit for a control.
    small = hog(case, tier, amount=2, workers=1, hold=0)
    control = tier_box.run(small, memory="96m", **limits)
    if case in UNCOUNTABLE and "sampled_limits" in control.sandbox.layers:
        assert (control.status, control.stdout) == ("ok", f"{UNCOUNTABLE[case]} 0\n"), control.stderr
        assert outside(small) == "held 2"
        return
    assert (control.status, control.stdout) == ("ok", "held 2\n"), control.stderr
    is_unseen = f"hidden_memory:{case}" in tier.differences
    large = hog(case, tier, amount=56, workers=5, hold=0.1 if is_unseen else 20 * tier.patience)
    result = tier_box.run(large, memory=f"{LIMIT_MIB}m", **limits)
    expect(result.status, "memory_limit", result.stdout + result.stderr)


def test_pages_shared_by_fork_count_once(tier, tier_box, expect):
    code = """
        kept = b"x" * (40 << 20)
        for _ in range(4):
            if os.fork() == 0:
                time.sleep(0.2)
                os._exit(0)
        for _ in range(4):
            os.wait()
    """
    expect(tier_box.run(program(code), memory="96m", timeout=60 * tier.patience).status, "ok")


def test_pages_lent_to_a_spawned_child_count_once(tier, tier_box, expect):
    """Until it has a program, a spawned child runs in its parent's memory. A FIFO keeps this one there."""
    code = """
        os.mkfifo(f"{tmp}/gate")
        if os.fork() == 0:
            time.sleep(0.3)
            os.open(f"{tmp}/gate", os.O_WRONLY)
            os._exit(0)
        kept = b"x" * (100 << 20)
        wait_at_gate = (os.POSIX_SPAWN_OPEN, 0, f"{tmp}/gate", os.O_RDONLY, 0)
        os.waitpid(os.posix_spawn("/bin/true", ["true"], {}, file_actions=[wait_at_gate]), 0)
    """
    expect(tier_box.run(program(code), memory="176m", timeout=60 * tier.patience).status, "ok")
