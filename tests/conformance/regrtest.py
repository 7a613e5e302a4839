"""Runs one module of CPython's regression suite, outside hutch or inside it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import hutch
from support.templates import RECORD, hint, warm_up

# Debian's libpython3.11-testsuite is written for exactly this interpreter.
PYTHON = "/usr/bin/python3.11"
MODULE_TIMEOUT_S = 1800
_REPORT = "report.xml"
_NOBODY = 65534

# The suite is no ordinary program: it starts hundreds of threads and maps large files. The
# comparison is about what the boundary forbids, so the limits are raised out of its way.
_LIMITS = {
    "timeout": MODULE_TIMEOUT_S,
    "memory": "4g",
    "disk": "3g",
    "output": "256m",
    "processes": 1024,
    "cpus": 2,
}

# The shell stays as PID 1, so that signals act on the interpreter as they usually do.
_OUTSIDE_INIT = (
    "ip link set lo up && mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs tmpfs /run || exit 125\n"
    '"$@"; exit $?'
)


@dataclass(frozen=True)
class Outcome:
    """`verdict` and each of `cases` is passed, failed or skipped."""

    verdict: str
    cases: dict[str, str]
    log: str


def list_modules() -> list[str]:
    listing = subprocess.run([PYTHON, "-I", "-m", "test", "--list-tests"], capture_output=True, text=True)
    if listing.returncode != 0 or "test_os" not in listing.stdout.split():
        raise SystemExit("CPython's regression suite is missing: apt-get install libpython3.11-testsuite")
    return listing.stdout.split()


def _arguments(module: str) -> list[str]:
    # No -u: nothing that needs the internet, a display or a sound card is tried. Nor is vsock, which
    # leads out of a network namespace.
    return ["-m", "test", "-W", "--ignore", "*VSOCK*", "--junit-xml", _REPORT, module]


def _read_cases(report: bytes) -> dict[str, str]:
    cases: dict[str, str] = {}
    try:
        root = ElementTree.fromstring(report)
    except ElementTree.ParseError:
        return cases
    for case in root.iter("testcase"):
        tags = {child.tag for child in case}
        verdict = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        cases[case.get("name", "")] = verdict
    return cases


def judge(exit_code: int | None, log: str, report: bytes) -> Outcome:
    """A module that skips itself also exits 0, so only regrtest's own "OK" counts as a pass."""
    passed = "1 test OK." in log.splitlines()
    verdict = "failed" if exit_code != 0 else "passed" if passed else "skipped"
    return Outcome(verdict, _read_cases(report), "" if verdict == "passed" else log[-60_000:])


def _outside_command() -> list[str]:
    namespaces = ["unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() == 0:
        drop = [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    else:
        namespaces += ["--map-current-user", "--keep-caps"]
        drop = ["--ambient-caps=-all"]
    return [*namespaces, "sh", "-c", _OUTSIDE_INIT, "sh", "setpriv", *drop, "--inh-caps=-all", PYTHON]


def run_outside(module: str) -> Outcome:
    """Unconfined, but as an unprivileged user who sees no network and no other process."""
    with tempfile.TemporaryDirectory(prefix="regr-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        if os.geteuid() == 0:
            os.chown(scratch, _NOBODY, _NOBODY)
        done = subprocess.run(
            ["timeout", "-sKILL", str(MODULE_TIMEOUT_S), *_outside_command(), *_arguments(module)],
            cwd=scratch,
            env={"PATH": "/usr/bin:/bin:/usr/sbin", "LANG": "C.UTF-8", "HOME": scratch, "TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
        )
        log = (done.stdout + done.stderr).decode(errors="replace")
        if "Run tests sequentially" not in log:
            raise RuntimeError(f"{module} did not start outside the sandbox:\n{log}")
        report = Path(scratch, _REPORT)
        return judge(done.returncode, log, report.read_bytes() if report.exists() else b"")


def run_inside(module: str) -> Outcome:
    """As `python -m test`, in a cell whose template has all the standard library's warm modules."""
    code = f"{hint('asyncio')}assert {RECORD}\n__import__('runpy').run_module('test', None, '__main__', True)"
    with hutch.Sandbox(python=PYTHON, **_LIMITS) as box:
        warm_up(box, "asyncio")
        result = box.run(code, args=_arguments(module)[2:], collect=[_REPORT])
    log = f"{result.stdout}{result.stderr}\nstatus {result.status}, limits {result.limits_hit}"
    return judge(result.exit_code, log, result.files.get(_REPORT, b""))
