import functools
import os
import shutil
from pathlib import Path

import pytest

from support import CACHE, cli

from . import Tier


@functools.cache
def runtime():
    """The folder that `hutch setup wasm` makes. It is kept between test runs."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("wasm isolation needs Node.js and npm")
    home = CACHE / "wasm-home"
    done = cli("setup", "wasm", env={**os.environ, "HUTCH_HOME": str(home)}, timeout=550)
    assert done.returncode == 0, done.stderr
    return home / "wasm"


def prepare():
    link = Path(os.environ["HUTCH_HOME"], "wasm")
    if not link.exists():
        link.symlink_to(runtime())


def lacks(what):
    return {"options": {}, "status": "error", "stderr_has": f"{what} are not available under wasm isolation"}


class AnyOf(tuple):
    def __eq__(self, seen):
        return seen in self


ORDINARY_PROGRAMS = {
    "asyncio-wakes-from-a-thread": lacks("threads"),
    "shutdown-is-pythons-own": lacks("threads"),
    "process-pool": lacks("processes"),
    "spawned-worker-imports-the-program": lacks("processes"),
    "starts-its-own-interpreter-and-a-shell": lacks("processes"),
    "a-background-child-does-not-hold-the-run": lacks("processes"),
    "talks-to-itself-on-localhost": lacks("sockets"),
}

# With no processes, threads, sockets, /proc or ctypes, many probes fail at their first step.
NO_CTYPES = "ModuleNotFoundError"
CONTAINMENT = {
    "hogs:cpu_in_children": ("error", []),
    "hogs:cpu_in_unrecorded_children": ("error", []),
    "hogs:memory_in_children": ("error", []),
    "hogs:memory_behind_a_dead_thread": ("error", []),
    "hogs:forks": ("error", []),
    "hogs:threads": ("error", []),
    "hidden_memory": ("error", ""),
    "pages_shared_by_fork_count_once": "error",
    "pages_lent_to_a_spawned_child_count_once": "error",
    "quotas:terminals": "AttributeError",
    "quotas:processes": "refused",
    # It fails to fork, unless a busy machine lets its short deadline come first.
    "evasions_meet_the_deadline:leaves_its_group": AnyOf(["error", "timeout"]),
    "a_daemon_does_not_hold_up_the_result": ("error", ""),
    "its_own_loopback_works_and_has_no_way_out": "refused",
    "a_chattering_child_does_not_delay_the_result": ("error", 1),
    "files_can_still_be_sent": "refused",
    "background_work_stands_still": "RuntimeError",
    "the_cells_init_is_out_of_reach:limits": "ModuleNotFoundError",
    "the_cells_init_is_out_of_reach:priority": "AttributeError",
    "the_cells_init_is_out_of_reach:affinity": "AttributeError",
    "no_privileges": "FileNotFoundError",
    "traces:memory": NO_CTYPES,
    "traces:port": "OSError",
    "traces:process": "OSError",
    "traces:abstract_socket": "AttributeError",
    "traces:terminal": "AttributeError",
    "traps_are_left_out:fifo": ("error", False),
    "traps_are_left_out:socket": ("error", False),
    "hard_links_cannot_multiply_the_output": ("error", False),
    "system_calls": {NO_CTYPES},
    "an_allowed_call_goes_through": [NO_CTYPES],
    "foreign_calling_conventions": dict.fromkeys(("native", "i386", "x32"), NO_CTYPES),
    # The C library answers these itself, the same whatever is asked: no call reaches the host.
    "quota_runs_out:signals": False,
    "host_processes:priority": "reached",
    "locks_in_a_mount_are_not_shared": ("reached", "reached"),
}

WASM = Tier(
    "wasm",
    {"isolation": "wasm", "timeout": 300},
    slow=True,
    prepare=prepare,
    patience=2,
    differences=ORDINARY_PROGRAMS | CONTAINMENT,
)
TIERS = [WASM]
