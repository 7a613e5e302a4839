"""Plain Python, alone and under bubblewrap."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor

from ._tools import CORES, PYTHON

PACKAGES = sysconfig.get_path("purelib")
# It runs the program once, so that all its imports are done, and then forks for each run.
_FORK_SERVER = """\
import gc, os, sys, time
code, seconds = sys.argv[1], float(sys.argv[2])
sys.argv[1:] = []
report = os.dup(1)
for fd in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
def run():
    exec(code, vars(sys.modules.setdefault("__main__", type(sys)("__main__"))))
    sys.stdout.flush()
own = sys.modules.pop("__main__")
run()
del sys.modules["__main__"]
gc.freeze()
count, start = 0, time.perf_counter()
while time.perf_counter() < start + seconds:
    if not os.fork():
        run()
        os._exit(0)
    count += os.wait()[1] == 0
os.write(report, b"%f" % (count / (time.perf_counter() - start)))
"""


def plain(code: str) -> list[str]:
    return [PYTHON, "-c", code]


def bubblewrap(code: str, packages: bool = False, cache: str | None = None) -> list[str]:
    """`cache` is a host folder for matplotlib's list of fonts, which a user would not make anew each time."""
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", "/usr", "/usr"]
    for folder in ("/lib", "/lib64"):
        command += ["--symlink", os.readlink(folder), folder] if os.path.islink(folder) else []
    command += [
        "--ro-bind",
        sys.base_prefix,
        sys.base_prefix,
        "--ro-bind",
        "/etc/ld.so.cache",
        "/etc/ld.so.cache",
    ]
    # Like hutch's guests, it is spared the .pth files of whatever is installed in the base interpreter.
    base_packages = sysconfig.get_path("purelib", vars={"base": sys.base_prefix})
    command += ["--tmpfs", base_packages] if os.path.isdir(base_packages) else []
    if packages:
        command += ["--ro-bind", PACKAGES, "/packages", "--setenv", "PYTHONPATH", "/packages"]
        command += ["--setenv", "OPENBLAS_NUM_THREADS", "1"]
    if cache:
        command += ["--bind", cache, "/cache", "--setenv", "MPLCONFIGDIR", "/cache"]
    return [*command, "--chdir", "/tmp", *plain(code)]


def forks_per_second(code: str, seconds: float) -> float:
    """The ceiling: on each core, an unconfined interpreter only forks, runs `code` and exits."""
    command = [PYTHON, "-S", "-c", _FORK_SERVER, code, str(seconds)]

    def serve(_: int) -> float:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            variables = {"PYTHONPATH": PACKAGES, "OPENBLAS_NUM_THREADS": "1", "HOME": folder}
            return float(subprocess.check_output(command, cwd=folder, env=variables))

    with ThreadPoolExecutor(CORES) as threads:
        return sum(threads.map(serve, range(CORES)))


def output(command: list[str], stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, env={"PATH": os.defpath}, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout
