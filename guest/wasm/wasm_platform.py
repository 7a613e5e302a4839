"""Patches the standard library for a machine with one thread, one process and no sockets.

Features are emulated where possible, and otherwise raise an error that says why they are missing. None of
this is a security measure.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import errno
import fcntl
import os
import select
import sys
import time
from _frozen_importlib_external import (
    FileFinder,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
    spec_from_file_location,
)

from . import channel  # type: ignore[attr-defined]  # start.py makes this folder part of `_hutch`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any, NoReturn

_MISSING_MODULES = {
    "_ctypes": "ctypes is",
    "_multiprocessing": "processes are",
    "_posixshmem": "shared memory is",
    "grp": "grp is",
    "resource": "resource is",
    "js": "the JavaScript bridge is",
    "pyodide": "the JavaScript bridge is",
    "pyodide_js": "the JavaScript bridge is",
}
_MISSING_IN_OS = (
    "forkpty",
    "link",
    "mkfifo",
    "mknod",
    "openpty",
    "pipe2",
    "posix_spawn",
    "sched_getaffinity",
)
_LONGEST_POLL_MS = 2**30


def _unavailable(subject: str) -> str:
    return f"{subject} not available under wasm isolation (WebAssembly); use isolation='container'"


def _no_processes(*args: object, **keywords: object) -> "NoReturn":
    raise OSError(errno.ENOTSUP, _unavailable("processes are"))


def _no_sockets(*args: object, **keywords: object) -> "NoReturn":
    raise OSError(errno.ENOTSUP, _unavailable("sockets are"))


def _no_threads(*args: object, **keywords: object) -> "NoReturn":
    raise RuntimeError(_unavailable("threads are"))


def _missing_from_os(name: str) -> "NoReturn":
    usual = f"module 'os' has no attribute {name!r}"
    raise AttributeError(_unavailable(f"os.{name} is") if name in _MISSING_IN_OS else usual)


def sleep(seconds: float, /, _spin: "Callable[[float], None]" = time.sleep) -> None:
    """The C library's own sleep spins, which would count as CPU time."""
    if not isinstance(seconds, (int, float)) or not 0 < seconds < float("inf"):
        return _spin(seconds)
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) >= 0.001:
        select.poll().poll(min(int(left * 1000), _LONGEST_POLL_MS))
    return _spin(max(left, 0))


def setitimer(which: int, seconds: float, interval: float = 0.0, /) -> tuple[float, float]:
    raw = bytearray(16)
    values = memoryview(raw).cast("d")
    values[0], values[1] = seconds, interval
    fcntl.ioctl(which, channel.WASM_IOCTL_SET_TIMER, raw)
    return values[0], values[1]


def alarm(seconds: int, /) -> int:
    return int(-(-setitimer(_signal.ITIMER_REAL, seconds)[0] // 1))


def pause() -> None:
    woken, waker = os.pipe()
    previous = _signal.set_wakeup_fd(_non_blocking(waker))
    try:
        poller = select.poll()
        poller.register(woken, select.POLLIN)
        poller.poll()
    finally:
        _signal.set_wakeup_fd(previous)
        os.close(woken)
        os.close(waker)


def _non_blocking(fd: int) -> int:
    os.set_blocking(fd, False)
    return fd


def tzset() -> None:
    year = time.gmtime().tm_year
    seasons = (time.localtime(time.mktime((year, month, 1, 0, 0, 0, 0, 0, -1))) for month in (1, 7))
    winter, summer = sorted(seasons, key=lambda moment: moment.tm_gmtoff)
    vars(time).update(
        timezone=-winter.tm_gmtoff,
        altzone=-summer.tm_gmtoff,
        daylight=int(winter.tm_gmtoff != summer.tm_gmtoff),
        tzname=(winter.tm_zone, summer.tm_zone),
    )


class _WakeUpEnd:
    """A pipe's end with the few methods that asyncio uses of its socket pair."""

    def __init__(self, fd: int) -> None:
        self._fd = _non_blocking(fd)

    def fileno(self) -> int:
        return self._fd

    def recv(self, size: int) -> bytes:
        return os.read(self._fd, size)

    def send(self, data: bytes) -> int:
        return os.write(self._fd, data)

    def close(self) -> None:
        os.close(self._fd)


def _make_self_pipe(loop: "Any") -> None:
    loop._ssock, loop._csock = map(_WakeUpEnd, os.pipe())
    loop._internal_fds += 1
    loop._add_reader(loop._ssock.fileno(), loop._read_from_self)


def _patch_asyncio(module: "Any") -> None:
    module.BaseSelectorEventLoop._make_self_pipe = _make_self_pipe


def _patch_socket(module: "Any") -> None:
    module.socket.__init__ = module.socketpair = module.getaddrinfo = module.gethostbyname = _no_sockets


def _patch_subprocess(module: "Any") -> None:
    module.Popen.__init__ = _no_processes


_PATCHES = {
    "asyncio.selector_events": _patch_asyncio,
    "socket": _patch_socket,
    "subprocess": _patch_subprocess,
}


class _FirstFinder:
    """Refuses the modules that cannot work, and adjusts a few others as they load."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name == "_ctypes":
            raise ModuleNotFoundError(_unavailable(_MISSING_MODULES[name]), name=name)
        spec: Any = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec is None or not str(spec.origin).startswith(os.path.dirname(os.__file__) + "/"):
            return None

        def exec_module(module: "Any") -> None:
            del spec.loader.exec_module
            spec.loader.exec_module(module)
            _PATCHES[name](module)

        spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


class _LastFinder:
    """Serves `pwd`, and explains any other import that nothing else could serve."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name == "pwd":
            return spec_from_file_location(name, os.path.dirname(__file__) + "/wasm_pwd.py")
        if name in _MISSING_MODULES:
            raise ModuleNotFoundError(_unavailable(_MISSING_MODULES[name]), name=name)
        stem = name.rpartition(".")[2] + "."
        for folder in sys.path if path is None else path:
            for file in os.listdir(folder) if os.path.isdir(folder) else ():
                if file.startswith(stem) and file.endswith(".so"):
                    raise ModuleNotFoundError(
                        _unavailable(f"{name} is a native module, and those are"), name=name
                    )
        return None


def install() -> None:
    vars(time).update(sleep=sleep, tzset=tzset)
    vars(_signal).update(alarm=alarm, pause=pause, setitimer=setitimer)
    vars(_thread).update(start_new_thread=_no_threads, start_joinable_thread=_no_threads)
    vars(os).update(dict.fromkeys(("fork", "system", "execv", "execve"), _no_processes))
    vars(os).update(__getattr__=_missing_from_os, geteuid=os.getuid)
    # With no loader for native modules, a package's pure-Python fallback is found instead.
    sys.path_hooks[-1] = FileFinder.path_hook((SourceFileLoader, [".py"]), (SourcelessFileLoader, [".pyc"]))
    sys.path_importer_cache.clear()
    sys.meta_path[:] = [_FirstFinder, *sys.meta_path, _LastFinder]
    tzset()
