"""A tier's guests have every feature that the probes need, except those that it says it lacks."""

from containment.probes import outside, program

UNAVAILABLE = "not available under"
# For each: how to use it, and part of the error where it is missing, or several that may be.
FEATURES = {
    "processes": ("os.fork() or os._exit(0)", f"processes are {UNAVAILABLE}"),
    "threads": ("import threading; threading.Thread().start()", f"threads are {UNAVAILABLE}"),
    "sockets": ("import socket; socket.socket().close()", f"sockets are {UNAVAILABLE}"),
    # Without it a guest cannot make a system call of its own choosing, or run machine code.
    "ctypes": ("import ctypes; ctypes.CDLL(None).syscall", f"ctypes is {UNAVAILABLE}"),
    "terminals": ("os.openpty()", f"os.openpty is {UNAVAILABLE}", "Permission denied"),
    "udp": (
        "import socket; socket.socket(type=socket.SOCK_DGRAM)",
        "not supported",
        f"sockets are {UNAVAILABLE}",
    ),
    # Without it, paths and process numbers are the host's, and files are on one of its file systems.
    "namespaces": ("os.listdir('/dev')", "Permission denied"),
    "fifos": ("os.mkfifo('fifo')", f"os.mkfifo is {UNAVAILABLE}"),
    "hard_links": ("open('a', 'w').close(); os.link('a', 'b')", f"os.link is {UNAVAILABLE}"),
    "rlimits": ("import resource", f"resource is {UNAVAILABLE}"),
    "affinity": ("os.sched_getaffinity(0)", f"os.sched_getaffinity is {UNAVAILABLE}"),
    "setpriority": ("os.setpriority", "has no attribute 'setpriority'"),
    "proc": ("open('/proc/self/status').close()", "No such file or directory: '/proc/self/status'"),
}


def test_features(tier, tier_box, tmp_path):
    assert set(tier.lacks) <= set(FEATURES)
    for name, (use, *errors) in FEATURES.items():
        code = program(use + "\nprint('used')")
        result = tier_box.run(code)
        if name in tier.lacks:
            assert outside(code, cwd=tmp_path) == "used"
            assert result.error and any(error in result.error.message for error in errors), name
        else:
            assert result.stdout == "used\n", result.stderr
