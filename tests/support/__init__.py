"""What the tests share."""

import contextlib
import ctypes
import fcntl
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = (ROOT / "build" / "cache").resolve()
HUTCH = str(Path(sys.executable).with_name("hutch"))
DATA_ABSENT = "the public data set is absent"
FIRECRACKER_ABSENT = "firecracker is not on PATH"


def shared_data(name):
    """A public data set that is kept beside the project. The test skips without it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{DATA_ABSENT}: {path}")
    return path


@contextlib.contextmanager
def cache_folder(name):
    """A folder in the cache, locked so that two test processes do not fill it at the same time."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / name


def landlock_version():
    return max(0, ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1))  # landlock_create_ruleset


def cli(*arguments, **keywords):
    keywords = {"text": True, "timeout": 120, "capture_output": True, **keywords}
    if "input" not in keywords:
        keywords.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([HUTCH, *map(str, arguments)], check=False, **keywords)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
