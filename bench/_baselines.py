"""Plain Python, alone and under bubblewrap."""

import os
import subprocess
import sys
import sysconfig

from ._tools import PYTHON

PACKAGES = sysconfig.get_path("purelib")


def plain(code: str) -> list[str]:
    return [PYTHON, "-c", code]


def bubblewrap(code: str, packages: bool = False) -> list[str]:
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
    return [*command, *plain(code)]


def output(command: list[str]) -> bytes:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env={"PATH": os.defpath}, check=True
    ).stdout
