"""A guest is shown its own memory and CPUs, not the host's."""

import os

import pytest

import hutch
from support.tiers import every_tier

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))
WITH_MOUNTS = [each for each in every_tier() if each.id != "wasm" and not each.id.startswith("landlock")]
on_each_tier = pytest.mark.parametrize("tier", WITH_MOUNTS, indirect=True, scope="session")

SEE = """
import os
def meminfo(key):
    return next(int(line.split()[1]) << 10 for line in open("/proc/meminfo") if line.startswith(key))
def cgroup(name):
    return open("/sys/fs/cgroup/" + name).read()
def see():
    memory = {meminfo("MemTotal"), int(cgroup("memory.max")), int(cgroup("memory/memory.limit_in_bytes"))}
    quota, period = cgroup("cpu/cpu.cfs_quota_us"), cgroup("cpu/cpu.cfs_period_us")
    shares = {cgroup("cpu.max"), f"{quota.strip()} {period}"}
    return [*memory, *shares, os.cpu_count()]
"""


def sizes(megabytes, cpus):
    cpus = min(cpus, CORES)
    return [megabytes * MIB, f"{int(cpus * 100_000)} 100000\n", -(-cpus // 1)]


@on_each_tier
def test_each_run_sees_its_own_limits(tier_box):
    assert tier_box.call(SEE, "see").value == sizes(512, 1)
    assert tier_box.call(SEE, "see", memory="300m").value == sizes(300, 1)
    assert tier_box.call(SEE, "see", memory="90m", cpus=0.5).value == sizes(90, 0.5)
    assert tier_box.call(SEE, "see").value == sizes(512, 1)


@on_each_tier
def test_a_session_sees_its_use_and_each_snippets_share(tier_box):
    with tier_box.session(memory="256m") as session:
        assert session.run(SEE + "see()").value == sizes(256, 1)
        assert session.run("see()", cpus=0.5).value == sizes(256, 0.5)
        use = "meminfo('MemTotal') - meminfo('MemAvailable'), int(cgroup('memory.current'))"
        for code, least, most in [("held = b'x' * (120 << 20)", 110, 200), ("del held", 0, 80)]:
            assert session.run(code + "; import time; time.sleep(0.2)").ok
            for seen in session.run(use).value:
                assert least * MIB <= seen <= most * MIB


@on_each_tier
@pytest.mark.parametrize("options", [{}, {"memory": "300m"}], ids=["shared", "own"])
def test_the_guest_cannot_change_the_files(tier_box, options):
    code = """
import os
def attempt(change, path):
    try: change(path)
    except OSError: return "refused"
    return "changed"
def attempts(path):
    open(path).close()
    changes = [lambda path: open(path, "w"), lambda path: os.chmod(path, 0o666), os.remove]
    return [attempt(change, path) for change in changes]
"""
    assert tier_box.call(code, "attempts", ["own"], files={"own": ""}, **options).value == ["changed"] * 3
    assert tier_box.call(code, "attempts", ["/sys/fs/cgroup/memory.max"], **options).value == ["refused"] * 3


def test_under_landlock_the_c_library_knows_the_limits():
    code = "import os; print(os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') >> 20, os.cpu_count())"
    with hutch.Sandbox(isolation="landlock") as box, box.session(memory="200m") as session:
        assert box.run(code).stdout == "512 1\n"
        assert box.run(code, memory="300m", cpus=2).stdout == f"300 {min(2, os.cpu_count())}\n"
        assert session.run(code).stdout == session.exec(["python", "-c", code]).stdout == "200 1\n"


@pytest.mark.needs_namespaces
def test_the_path_of_its_cgroup_leads_to_those_files(box):
    lines = box.run("print(open('/proc/self/cgroup').read())").stdout.split()
    assert {line.split(":")[2] for line in lines} == {"/"}


@pytest.mark.needs_namespaces
def test_the_sandboxs_limits_are_the_default_and_no_more_cpus_are_shown_than_the_host_has():
    with hutch.Sandbox(memory="1g", cpus=1000) as box:
        assert box.call(SEE, "see").value == sizes(1024, 1000)
        assert box.call(SEE, "see", cpus=1.5).value == sizes(1024, 1.5)


@pytest.mark.needs_namespaces
def test_a_mount_under_sys_takes_the_place_of_the_files(tmp_path):
    (tmp_path / "memory.max").write_text("mine")
    with hutch.Sandbox(mounts={tmp_path: "/sys/fs/cgroup"}) as box, box.session() as session:
        assert session.run(SEE + "cgroup('memory.max')").value == "mine"
