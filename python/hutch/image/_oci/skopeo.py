"""Copies an image into a folder with skopeo, which knows registries, logins, mirrors and signatures."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hutch._errors import UnavailableError
from hutch.image._errors import BuildError
from hutch.image._oci.reference import Reference, Remote
from hutch.image._oci.space import MIB, Allowance
from hutch.image._text import printable, without_credentials

_POLL_S = 0.05
_PROGRESS_S = 5
_STALL_S = 120
_NO_TRUST_POLICY = re.compile(r"loading trust policy: (open \S+: no such file|no policy\.json file found)")
_NEEDS_LOGIN = re.compile(r"unauthorized|authentication required|requested access .* is denied")
# 1 is PR_SET_PDEATHSIG. If the build is killed, nothing else would stop the download.
_END_WITH_PARENT = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


def find() -> str:
    if program := shutil.which("skopeo"):
        return program
    raise UnavailableError(
        "--from needs skopeo, which is not on PATH: run `apt install skopeo` or `dnf install skopeo`, "
        "or, without root, `conda install -c conda-forge skopeo`"
    )


def copy(reference: Reference, folder: Path, allowance: Allowance, say: Callable[[str], None]) -> Path:
    """Returns a new folder in `folder`, with manifest.json and each blob under its hash."""
    target, scratch = folder / "blobs", folder / "tmp"
    scratch.mkdir()
    arguments = [f"--tmpdir={scratch}", "copy", "--quiet", *_source(reference), f"dir:{target}"]
    failure = _run(arguments, folder, allowance, say)
    if failure and _NO_TRUST_POLICY.search(failure):
        # Only a distribution's package brings that file, and its default is to accept any image.
        failure = _run(["--insecure-policy", *arguments], folder, allowance, say)
    if failure and isinstance(reference, Remote) and _NEEDS_LOGIN.search(failure):
        failure += f"; check the name, or log in with `skopeo login {reference.host}`"
    if failure:
        raise BuildError(f"cannot get {reference}: {failure}")
    return target


def _source(reference: Reference) -> list[str]:
    if not isinstance(reference, Remote):
        return [str(reference)]
    # skopeo refuses a tag beside a digest. As in Docker, a registry on loopback needs no TLS.
    name = reference.at(reference.digest) if reference.digest else reference
    return [*["--src-tls-verify=false"] * reference.is_loopback, f"docker://{name}"]


def _run(arguments: list[str], folder: Path, allowance: Allowance, say: Callable[[str], None]) -> str | None:
    """Returns the reason if skopeo failed."""
    command = [sys.executable, "-I", "-S", "-c", _END_WITH_PARENT, str(os.getpid()), find(), *arguments]
    with tempfile.NamedTemporaryFile(dir=folder) as log:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            try:
                if not _watch(process, folder, allowance, say):
                    return f"nothing arrived for {_STALL_S} seconds"
            finally:
                process.kill()
        if process.returncode == 0:
            return None
        log.seek(0)
        return _reason(log.read(MIB).decode(errors="replace")) or f"skopeo's status was {process.returncode}"


def _watch(
    process: subprocess.Popen[bytes], folder: Path, allowance: Allowance, say: Callable[[str], None]
) -> bool:
    """Waits for the end, or returns False on a stall. A registry may send more than a manifest declares."""
    size = 0
    grew_at = said_at = time.monotonic()
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_S)
        before, size, now = size, size_of(folder), time.monotonic()
        allowance.check(size)
        if size != before:
            grew_at = now
        if now - grew_at > _STALL_S:
            return False
        if now - said_at > _PROGRESS_S:
            say(f"  {size // MIB} MiB so far")
            said_at = now
    return True


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def _reason(log: str) -> str:
    fatal = re.search(r'level=fatal msg="(.*)"', log)
    text = re.sub(r"\\+n", " ", fatal[1]).replace('\\"', '"') if fatal else log
    # A redirect to a storage service has its credentials in the query.
    return printable(re.sub(r'(https?://[^\s"?]+)\?[^\s"]*', r"\1", without_credentials(text)))[:1000]
