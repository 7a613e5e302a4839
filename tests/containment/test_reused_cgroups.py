"""Under cgroup v1, a cell's pids, cpu and cpuacct folders go to a later cell, with nothing left in them."""

import contextlib
import itertools
from pathlib import Path

import pytest

import hutch
from support import wait_until
from support.processes import cgroups

pytestmark = pytest.mark.needs_namespaces

NAME_CGROUP = """
import os, time
print(cgroup_name(), flush=True)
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


def in_a_reused_folder(earlier, later):
    """Each returns (its folder's name, a finding). They take turns until `later` has one of `earlier`'s."""
    names, counts = set(), itertools.cycle([1, 2, 3])  # in even turns each could keep its own folders

    def attempt():
        names.update(earlier()[0] for _ in range(next(counts)))
        name, finding = later()
        return name in names and [finding]

    return wait_until(attempt)[0]


def naming(box):
    """A guest cannot see its cgroup's name. While it calls this tool, its cgroup is the only frozen one."""

    def cgroup_name():
        for folder in map(Path, cgroups(box._supervisor.pid)):
            with contextlib.suppress(OSError):
                if (folder / "freezer.state").read_text() != "THAWED\n":
                    return folder.name
        raise LookupError("no cgroup is frozen")

    return {"cgroup_name": cgroup_name}


def running(box, code, **limits):
    return lambda: ((result := box.run(NAME_CGROUP + code, tools=naming(box), **limits)).stdout, result)


def test_usage_is_not_passed_on(v1_box):
    spend = running(v1_box, SPEND)
    usage = spend()[1].usage
    assert (usage.cpu_ms > 80, usage.peak_memory_bytes > 48 << 20) == (True, True)
    later = in_a_reused_folder(spend, running(v1_box, "", cpu_time=0.05))
    assert (later.status, later.limits_hit) == ("ok", [])
    assert later.usage.peak_memory_bytes < 16 << 20


@pytest.mark.parametrize(("before", "after", "hit"), [(8, 32, []), (32, 8, ["processes"])])
def test_the_limit_on_processes_is_the_later_run_s(v1_box, before, after, hit):
    earlier, later = running(v1_box, "", processes=before), running(v1_box, FORK_TWELVE, processes=after)
    assert in_a_reused_folder(earlier, later).limits_hit == hit


def test_a_folder_that_counted_a_refused_fork_is_removed(v1_box):
    result = v1_box.run(NAME_CGROUP + FORK_TWELVE, tools=naming(v1_box), processes=8)
    assert result.limits_hit == ["processes"]
    name = result.stdout.strip()
    wait_until(lambda: all(Path(folder).name != name for folder in cgroups(v1_box._supervisor.pid)))


def test_the_cpu_quota_is_the_later_run_s(v1_box):
    def quotas(cpus):
        with v1_box.session(cpus=cpus, tools=naming(v1_box)) as session:
            name = session.run(NAME_CGROUP).stdout
            folders = [Path(each) for each in cgroups(v1_box._supervisor.pid)]
            files = [each / "cpu.cfs_quota_us" for each in folders if each.name == name.strip()]
            return name, [file.read_text() for file in files if file.exists()]

    assert in_a_reused_folder(lambda: quotas(0.25), lambda: quotas(0.5)) == ["50000\n"]
