"""Runs on a host: tries the default isolation, then the one named. Prints what it saw, for the test."""

import ctypes
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from sampler import PROGRAMS, summarise

import hutch

_LIMITS = ("ordinary", "status", "memory_over", "forks", "timeout", "disk")
_REACH = """
import os, signal, socket, sys
file, port, name, pid = sys.argv[1:]
attempts = {
    "read": lambda: open(file).close(),
    "truncate": lambda: os.truncate(file, 0),
    "chmod": lambda: os.chmod(file, 0o666),
    "port": lambda: socket.create_connection(("127.0.0.1", int(port))).close(),
    "abstract socket": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + name),
    "signal": lambda: os.kill(int(pid), signal.SIGCONT),
    "environment": lambda: open(f"/proc/{pid}/environ").close(),
}
for what, attempt in attempts.items():
    try:
        attempt()
        print(what)
    except OSError:
        pass
"""


def _describe_host() -> dict[str, object]:
    status = dict(re.findall(r"(\w+):\s*(\S+)", Path("/proc/self/status").read_text()))
    return {
        "uid": os.getuid(),
        "capabilities": int(status["CapEff"], 16),
        "filtered": status["Seccomp"] == "2",
        "landlock": ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1),  # landlock_create_ruleset
        "read_only_root": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "scratch": tempfile.gettempdir(),
    }


def _try_the_default() -> str:
    try:
        return hutch.run("pass", timeout=120).sandbox.isolation
    except hutch.UnavailableError as error:
        return str(error)


def _reach_decoys(box: hutch.Sandbox) -> dict[str, object]:
    with (
        tempfile.NamedTemporaryFile() as file,
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server("\0" + file.name, family=socket.AF_UNIX),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process,
    ):
        os.chmod(file.name, 0o666)
        args = [file.name, str(port.getsockname()[1]), file.name, str(process.pid)]
        outside = subprocess.check_output([sys.executable, "-S", "-c", _REACH, *args], text=True)
        inside = box.run(_REACH, args=args)
        return {"outside": outside.splitlines(), "inside": [inside.status, inside.stdout.splitlines()]}


def _use_a_session(box: hutch.Sandbox) -> list[object]:
    with box.session(tools={"double": lambda n: 2 * n}) as session:
        session.write_file("in.txt", "21")
        session.run("import os; x = double(int(open('in.txt').read()))")
        return session.run("[x, os.getuid(), os.getcwd()]").value


def main() -> None:
    if not os.access("/tmp", os.W_OK):
        tempfile.tempdir = "/dev/shm"  # for the decoys; hutch has to find a folder by itself
    seen: dict[str, object] = {"host": _describe_host(), "default": _try_the_default()}
    os.environ["HUTCH_ISOLATION"] = sys.argv[1]
    with hutch.Sandbox(timeout=120, concurrency=1) as box:
        seen |= {name: summarise(box.run(PROGRAMS[name][0], **PROGRAMS[name][1])) for name in _LIMITS}
        seen |= {"isolation": box.info.isolation, "notices": box.info.notices}
        seen |= {"decoys": _reach_decoys(box), "session": _use_a_session(box)}
    print(json.dumps(seen | {"left": [path.name for path in Path(tempfile.gettempdir()).glob("hutch-*")]}))


if __name__ == "__main__":
    main()
