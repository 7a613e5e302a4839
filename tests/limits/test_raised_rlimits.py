"""Programs that raise their own resource limits."""

import resource

import pytest

import hutch

COUNT_FILES = """
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (65536, 65536))
fd = 0
try:
    for _ in range(5000):
        fd = os.dup(1)
except OSError:
    print(fd + 1, *resource.getrlimit(resource.RLIMIT_NOFILE))
"""


@pytest.mark.parametrize("cgroup_parent", [None, "none"])
def test_a_program_gets_as_many_open_files_as_it_may_and_no_more(cgroup_parent):
    result = hutch.run(COUNT_FILES, cgroup_parent=cgroup_parent)
    half = resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2
    most = min(4096, max(half, 1024)) if "cgroup" in result.sandbox.layers else 256
    assert result.stdout == f"{most} {most} {most}\n", result.stderr


@pytest.mark.parametrize("name", ["NOFILE", "NPROC", "FSIZE", "CORE", "MEMLOCK"])
def test_asking_for_no_limit_gives_the_hard_one(box, name):
    code = f"""
from resource import *
hard = getrlimit(RLIMIT_{name})[1]
setrlimit(RLIMIT_{name}, (RLIM_INFINITY, RLIM_INFINITY))
print(getrlimit(RLIMIT_{name}) == (hard, hard))
"""
    assert box.run(code).stdout == "True\n"


@pytest.mark.parametrize(
    "calls",
    [
        "setrlimit(RLIMIT_NOFILE, (10**6, 10**5))",
        "setrlimit(RLIMIT_NOFILE, (100, 100)); setrlimit(RLIMIT_NOFILE, (101, 101))",
        "setrlimit(RLIMIT_RTPRIO, (1, 1))",
    ],
)
def test_other_refusals_are_still_errors(box, calls):
    assert box.run(f"from resource import *\n{calls}").error.type == "ValueError"
