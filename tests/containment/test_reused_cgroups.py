"""Under cgroup v1, a cell's pids, cpu and cpuacct folders go to a later cell, with nothing left in them."""

from pathlib import Path

import pytest

import hutch
from support import wait_until
from support.processes import cgroups

NAME_CGROUP = """
import os, time
print(next(line for line in open("/proc/self/cgroup") if ":pids:" in line).split("/")[-1], end="", flush=True)
"""
SPEND = """
kept = b"x" * (48 << 20)
while time.process_time() < 0.1:
    pass
"""
FORK_TWELVE = """
for _ in range(12):
    if os.fork() == 0:
        time.sleep(5)
        os._exit(0)
"""


@pytest.fixture
def v1_box():
    with hutch.Sandbox(concurrency=1) as box:
        if "cgroup" not in box.info.layers or ":pids:" not in Path("/proc/self/cgroup").read_text():
            pytest.skip("only the folders of cgroup v1 are reused")
        yield box


def run_in_one_of(box, names, code, **limits):
    return wait_until(
        lambda: (result := box.run(NAME_CGROUP + code, **limits)).stdout in names and result,
    )


def test_usage_is_not_passed_on(v1_box):
    earlier = [v1_box.run(NAME_CGROUP + SPEND) for _ in range(4)]
    assert all(each.usage.cpu_ms > 80 and each.usage.peak_memory_bytes > 48 << 20 for each in earlier)
    later = run_in_one_of(v1_box, {each.stdout for each in earlier}, "", cpu_time=0.05)
    assert (later.status, later.limits_hit) == ("ok", [])
    assert later.usage.peak_memory_bytes < 16 << 20


@pytest.mark.parametrize(("before", "after", "hit"), [(8, 32, []), (32, 8, ["processes"])])
def test_the_limit_on_processes_is_the_later_run_s(v1_box, before, after, hit):
    names = {v1_box.run(NAME_CGROUP, processes=before).stdout for _ in range(8)}
    assert run_in_one_of(v1_box, names, FORK_TWELVE, processes=after).limits_hit == hit


def test_a_folder_that_counted_a_refused_fork_is_removed(v1_box):
    result = v1_box.run(NAME_CGROUP + FORK_TWELVE, processes=8)
    assert result.limits_hit == ["processes"]
    name = result.stdout.strip()
    wait_until(lambda: all(Path(folder).name != name for folder in cgroups(v1_box._supervisor.pid)))


def test_the_cpu_quota_is_the_later_run_s(v1_box):
    names = {v1_box.run(NAME_CGROUP, cpus=0.25).stdout for _ in range(8)}

    def quotas_in_a_reused_folder():
        with v1_box.session(cpus=0.5) as session:
            name = session.run(NAME_CGROUP).stdout
            folders = [Path(each) for each in cgroups(v1_box._supervisor.pid)]
            files = [each / "cpu.cfs_quota_us" for each in folders if each.name == name.strip()]
            return name in names and [file.read_text() for file in files if file.exists()]

    assert wait_until(quotas_in_a_reused_folder) == ["50000\n"]
