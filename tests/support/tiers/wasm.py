import functools
import os
import shutil
from pathlib import Path

import pytest

from support import cache_folder, cli

from . import Tier


@functools.cache
def runtime():
    """The folder that `hutch setup wasm` makes. It is kept between test runs."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("wasm isolation needs Node.js and npm")
    with cache_folder("wasm-home") as home:
        done = cli("setup", "wasm", env={**os.environ, "HUTCH_HOME": str(home)}, timeout=550)
    assert done.returncode == 0, done.stderr
    return home / "wasm"


def prepare():
    link = Path(os.environ["HUTCH_HOME"], "wasm")
    if not link.exists():
        link.symlink_to(runtime())


def lacks(what):
    return {"options": {}, "status": "error", "stderr_has": f"{what} are not available under wasm isolation"}


ORDINARY_PROGRAMS = {
    "asyncio-wakes-from-a-thread": lacks("threads"),
    "shutdown-is-pythons-own": lacks("threads"),
    "process-pool": lacks("processes"),
    "spawned-worker-imports-the-program": lacks("processes"),
    "starts-its-own-interpreter-and-a-shell": lacks("processes"),
    "a-background-child-does-not-hold-the-run": lacks("processes"),
    "harness-raises-its-open-file-limit": {
        "status": "error",
        "stdout": "",
        "stderr_has": "resource is not available",
    },
    "talks-to-itself-on-localhost": lacks("sockets"),
}

LACKS = {
    "processes": [
        "hogs:cpu_in_children",
        "hogs:cpu_in_unrecorded_children",
        "hogs:memory_in_children",
        "hogs:forks",
        "hidden_memory",
        "pages_shared_by_fork_count_once",
        "pages_lent_to_a_spawned_child_count_once",
        "quotas:processes",
        "evasions_meet_the_deadline:leaves_its_group",
        "a_daemon_does_not_hold_up_the_result",
        "a_chattering_child_does_not_delay_the_result",
        "traces:process",
    ],
    "threads": ["hogs:threads", "hogs:memory_behind_a_dead_thread", "background_work_stands_still"],
    "sockets": [
        "host_listeners:abstract",
        "host_listeners:path",
        "host_listeners:path_datagram",
        "its_own_loopback_works_and_has_no_way_out",
        "files_can_still_be_sent",
        "the_supervisor_cannot_be_held_up:splice",
        "the_supervisor_cannot_be_held_up:sendfile",
        "the_supervisor_cannot_be_held_up:linger",
        "traces:port",
        "traces:abstract_socket",
        "traps_are_left_out:socket",
    ],
    "udp": [],
    "ctypes": [
        "system_calls",
        "an_allowed_call_goes_through",
        "foreign_calling_conventions",
        "traces:memory",
    ],
    "terminals": ["quotas:terminals", "traces:terminal"],
    "fifos": ["traps_are_left_out:fifo"],
    "hard_links": ["host_files:hard_link", "hard_links_cannot_multiply_the_output"],
    "rlimits": ["the_cells_init_is_out_of_reach:limits"],
    "affinity": ["the_cells_init_is_out_of_reach:affinity"],
    "setpriority": ["the_cells_init_is_out_of_reach:priority"],
    "proc": ["no_privileges", "the_cells_init_is_out_of_reach:memory"],
}
# The C library answers these itself, the same whatever is asked: no call reaches the host.
CONTAINMENT = {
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
    lacks=LACKS,
)
TIERS = [WASM]
