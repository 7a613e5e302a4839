"""What a supervisor of the test's own has made. Other users of the machine are never counted."""

import contextlib
import glob
import os
from pathlib import Path


def children(pid):
    found = []
    for task in glob.glob(f"/proc/{pid}/task/*/children"):  # unlike Path.glob, it outlives the process
        with contextlib.suppress(OSError):
            found += map(int, Path(task).read_text().split())
    return found


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def link_text(path):
    """Of a link in /proc, which may have gone since it was listed."""
    try:
        return os.readlink(path)
    except OSError:
        return ""


def exit_code_from_a_fork(box):
    """A forked child runs `exit(7)` in the Sandbox, closes it, and exits with that run's code."""
    if not (pid := os.fork()):
        try:
            code = box.run("exit(7)").exit_code
            box.close()
            os._exit(code)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] >> 8


def spawner(supervisor):
    return children(supervisor)[0]


def named(parent, name):
    return [pid for pid in children(parent) if Path(f"/proc/{pid}/comm").read_text() == name + "\n"]


def brokers(supervisor):
    """Only landlock isolation has one. It starts the factory and the sampler."""
    return named(spawner(supervisor), "hutch-broker")


def factory(supervisor):
    [parent] = brokers(supervisor) or [spawner(supervisor)]
    return named(parent, "hutch-factory")[0]


def samplers(supervisor):
    [parent] = brokers(supervisor) or [factory(supervisor)]
    return named(parent, "hutch-sampler")


def template(supervisor):
    return next(
        pid
        for pid in children(factory(supervisor))
        if b"boot.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )


def cgroups(supervisor):
    """The supervisor's trees, and the cgroups in them."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path("/sys/fs/cgroup", controllers, path.lstrip("/"))
        for tree in [
            *own.glob(f"hutch-sandbox-{supervisor}-*"),
            *own.parent.glob(f"hutch-sandbox-{supervisor}-*"),
        ]:
            found += [folder for folder, _, _ in os.walk(tree)]
    return found


def checkpoint_bytes(supervisor):
    """What a Sandbox's checkpoints take, as the kernel counts it. Only root can look."""
    for fd in Path(f"/proc/{supervisor}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if "read-only" in os.listdir(fd):
                return sum(_blocks(each) for each in os.scandir(fd)) * 512
    raise AssertionError("the supervisor has no folder for checkpoints")


def _blocks(entry):
    try:
        return entry.stat().st_blocks
    except FileNotFoundError:
        return 0
