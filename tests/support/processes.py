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


def warden(supervisor):
    return children(children(supervisor)[0])[0]


def template(supervisor):
    return next(
        pid for pid in children(warden(supervisor)) if b"boot.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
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
