"""Decides whether a session can be saved, and settles a restored one. native/checkpoint does the rest."""

import _thread
import os
import sys
import time

from . import _native, channel, gc, seeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each has a helper process that cleans up after others, and starts another when its pipe is gone.
_TRACKERS = ("multiprocessing.resource_tracker", "joblib.externals.loky.backend.resource_tracker")
_NAMED_MAX = 8
_KILLED = -9
_ENDING_S = 0.1  # a command whose output has been read to its end may not have exited yet


def save(details: channel.Record) -> None:
    is_lenient = "lenient" in details
    trackers = [each for name in _TRACKERS if (each := _attribute(name, "_resource_tracker"))]
    try:
        processes = _other_processes(trackers)
        if processes and not is_lenient:
            _end_idle_workers()
            processes = _wait_for_ending(trackers)
        obstacles = [] if is_lenient else _busy_threads()[:_NAMED_MAX] + processes[:_NAMED_MAX]
    except Exception as error:
        processes, obstacles = [], [f"an interpreter that cannot look at itself ({error!r})"]
    refusal = "; ".join(obstacles).encode(errors="replace").replace(b"\0", b" ")
    paths = b"".join(path + b"\0" for path in details.get("path", ()))
    dropped = [each._fd for each in trackers if each._fd is not None]
    if _native.save(refusal, paths, dropped, is_lenient, bool(processes)):
        _settle_in(trackers)
        if processes:
            _note_children_killed()


def _attribute(module: str, name: str) -> "Any":
    return getattr(sys.modules.get(module), name, None)


def _instances(module: str, name: str) -> "list[Any]":
    kind = _attribute(module, name)
    return [each for each in gc.get_objects() if issubclass(type(each), kind)] if kind else []


def _other_processes(trackers: "list[Any]") -> list[str]:
    ignored = {1, os.getpid(), *(each._pid for each in trackers)}
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [text for pid in pids if pid not in ignored and (text := _describe_process(pid))]


def _describe_process(pid: int) -> str:
    """Empty for the session's service, and for a process that has gone or that another will reap."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status, open(f"/proc/{pid}/cmdline", "rb") as command:
            name, _, rest = status.read().decode(errors="replace").partition("(")[2].rpartition(") ")
            line = command.read(80).replace(b"\0", b" ").decode(errors="replace").strip()
        state, parent = rest.split()[:2]
    except (OSError, ValueError):
        return ""
    if state == "Z":
        return f"process {pid} ({name}), which nothing has waited for" if int(parent) == os.getpid() else ""
    return "" if name == "hutch-service" else f"process {pid} ({line or name})"


def _end_idle_workers() -> None:
    """joblib and multiprocessing keep processes for later, and start new ones if those are gone."""
    executor = _attribute("joblib.externals.loky.reusable_executor", "_executor")
    server = _attribute("multiprocessing.forkserver", "_forkserver")
    if executor and not executor._pending_work_items:
        executor.shutdown(wait=True)
    if server and not _attribute("multiprocessing", "active_children")():
        server._stop()


def _wait_for_ending(trackers: "list[Any]") -> list[str]:
    """Returns the processes that are left. A `Popen` keeps the exit code of one that has ended."""
    children = _instances("subprocess", "Popen")
    deadline = time.monotonic() + _ENDING_S
    while True:
        for child in children:
            child.poll()
        if reap := _attribute("multiprocessing", "active_children"):
            reap()
        if not (processes := _other_processes(trackers)) or time.monotonic() > deadline:
            return processes
        time.sleep(_ENDING_S / 20)


def _busy_threads() -> list[str]:
    """All that run Python code, except an executor's idle workers and tqdm's monitor."""
    frames = sys._current_frames()
    if len(frames) == 1:
        return []
    del frames[_thread.get_ident()]
    threads = _attribute("threading", "_active") or {}
    worker = getattr(_attribute("concurrent.futures.thread", "_worker"), "__code__", None)
    return [
        f"the thread {threads[number].name!r}"
        if number in threads
        else f"a thread in {frame.f_code.co_name}()"
        for number, frame in frames.items()
        if frame.f_code is not worker and type(threads.get(number)).__module__ != "tqdm._monitor"
    ]


def _settle_in(trackers: "list[Any]") -> None:
    for tracker in trackers:
        if tracker._fd is not None:
            os.close(tracker._fd)
        tracker._fd = tracker._pid = None
    if "_ssl" in sys.modules:  # OpenSSL notices a fork by its pid, which is the same in every cell
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32.0)


def _note_children_killed() -> None:
    """`Popen` would report the exit code 0 for a child that it cannot find."""
    for child in _instances("subprocess", "Popen") + _instances("multiprocessing.popen_fork", "Popen"):
        if getattr(child, "returncode", 0) is None:
            child.returncode = _KILLED


def reseed() -> None:
    """The generators that were frozen with a template's modules are not found, so those are named."""
    generators = [_attribute("random", "_inst"), _attribute("numpy.random.mtrand", "_rand")]
    seeds.reseed_preloads([*filter(None, generators), *seeds.find_generators(sys.modules)], sys.modules)
