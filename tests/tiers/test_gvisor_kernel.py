"""runsc as the host sees it: how it is found, confined, capped and replaced."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import hutch
from hutch import image
from hutch._tiers import gvisor
from support import cli, wait_until
from support.tiers.gvisor import using
from tiers.stand_ins import descendants

slow = pytest.mark.slow
SLEEPER = "import time; print(flush=True); time.sleep(200)"


@pytest.fixture(params=["installed", "trixie"])
def _release(request):
    with using(request.param):
        yield


on_both_releases = pytest.mark.usefixtures("_release")


def arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return [""]


def started(program, under=None):
    return {pid for pid in descendants(under) if arguments(pid)[0] == program}


def kernels(under=None):
    return started("runsc-sandbox", under)


def start_sleeper(box, **options):
    heard = []
    job = box.submit(SLEEPER, on_output=lambda *_: heard.append(True), **options)
    wait_until(lambda: heard, 120)
    return job


def test_a_missing_runsc_is_named_and_nothing_falls_back(monkeypatch, tmp_path):
    monkeypatch.setenv("HUTCH_RUNSC", str(tmp_path / "absent"))
    with pytest.raises(hutch.UnavailableError, match=r"HUTCH_RUNSC names .*absent"):
        hutch.Sandbox(isolation="gvisor").run("pass")
    with pytest.raises(hutch.UnavailableError, match=r"HUTCH_RUNSC names .*absent"):
        gvisor.components()
    done = cli("setup", "gvisor")
    assert (done.returncode, "HUTCH_RUNSC" in done.stderr) == (125, True)


@pytest.mark.needs_namespaces
def test_a_program_that_is_not_runsc_is_refused(monkeypatch, tmp_path):
    program = tmp_path / "runsc"
    program.write_text("#!/bin/sh\necho something else\n")
    program.chmod(0o755)
    monkeypatch.setenv("HUTCH_RUNSC", str(program))
    with pytest.raises(hutch.UnavailableError, match="cannot run runsc"):
        hutch.Sandbox(isolation="gvisor").run("pass")
    with pytest.raises(hutch.UnavailableError, match="is not gVisor's runsc"):
        gvisor.components()


def test_explain_is_refused_by_name():
    with pytest.raises(hutch.UnavailableError, match="explain is not available under isolation gvisor"):
        hutch.Sandbox(isolation="gvisor", explain=True).run("pass")


def test_setup_takes_no_arguments():
    done = cli("setup", "gvisor", "--now")
    assert (done.returncode, "--now" in done.stderr) == (125, True)


@slow
def test_setup_and_doctor_try_it():
    assert "gvisor is ready" in cli("setup", "gvisor").stdout
    checks = json.loads(cli("doctor", "--json", timeout=600).stdout)["checks"]
    assert [check["ok"] for check in checks if check["name"] == "gvisor"] == [True]


@slow
@on_both_releases
def test_its_parts_are_runsc_and_the_go_in_it():
    runsc, go = gvisor.components()
    assert f"runsc version {runsc.version}\n" in subprocess.check_output([runsc.path, "--version"], text=True)
    assert go.purl == f"pkg:golang/stdlib@{go.version}"
    assert f"go{go.version}".encode() in Path(runsc.path).read_bytes()


@slow
def test_a_layer_that_it_lacks_cannot_be_required():
    with pytest.raises(hutch.UnavailableError, match="landlock"):
        hutch.Sandbox(isolation="gvisor", require=["landlock"]).run("pass")
    with hutch.Sandbox(isolation="gvisor", require=["gvisor"]) as box:
        assert box.run("pass").ok


@slow
@on_both_releases
def test_runsc_is_confined_and_leaves_nothing():
    others = set(descendants())
    with hutch.Sandbox(isolation="gvisor") as box:
        assert box.run("pass").ok
        (runsc,) = started("/runsc/runsc") - others
        processes = [runsc, *(started("runsc-gofer") - others), *(kernels() - others)]
        assert len(processes) == 3
        for process in (Path(f"/proc/{pid}") for pid in processes):
            status = (process / "status").read_text()
            assert "\nUid:\t0\t" not in status
            assert "\nNoNewPrivs:\t1\n" in status
            for kind in "user", "mnt", "pid", "net", "ipc", "uts":
                assert (process / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
        mounts = [line.split() for line in Path(f"/proc/{runsc}/mounts").read_text().splitlines()]
        # The newest releases pin a namespace in their state folder.
        writable = [mount[1] for mount in mounts if not mount[3].startswith("ro") and mount[2] != "nsfs"]
        assert sorted(writable) == ["/proc", "/tmp"]
        assert not Path(f"/proc/{runsc}/root/etc").exists()
    wait_until(lambda: not any(arguments(pid)[0] for pid in processes))


@slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_a_kernel_is_replaced_and_its_runs_get_no_verdict(fault):
    others = kernels()
    with hutch.Sandbox(isolation="gvisor", concurrency=2) as box:
        bystander = start_sleeper(box, timeout=200)
        (kernel,) = kernels() - others
        os.kill(kernel, fault)
        for job in box.submit("pass", timeout=0.1) if fault == signal.SIGSTOP else bystander, bystander:
            with pytest.raises(hutch.SandboxError, match="gvisor kernel"):
                job.result()
        assert box.run("print(1)").stdout == "1\n"
        wait_until(lambda: kernel not in kernels())


@slow
def test_no_kernel_outlives_its_supervisor():
    others = set(descendants())
    with hutch.Sandbox(isolation="gvisor") as box:
        job = start_sleeper(box)
        (kernel,) = kernels() - others
        (supervisor,) = (
            pid for pid in set(descendants()) - others if "internal-supervisor" in arguments(pid)
        )
        # Stopped, it cannot notice by itself that its stream has ended.
        os.kill(kernel, signal.SIGSTOP)
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda: arguments(kernel)[0] != "runsc-sandbox")
        with pytest.raises(hutch.SandboxError):
            job.result()


@slow
def test_fresh_gives_each_run_a_kernel():
    def kernels_used(**options):
        # gVisor's monotonic clock starts with the kernel.
        code = "import time; time.sleep(1); print(time.time() - time.monotonic())"
        with hutch.Sandbox(isolation="gvisor", **options) as box:
            first, *_, last = (float(box.run(code).stdout) for _ in range(3))
        return 2 if abs(last - first) > 0.9 else 1

    assert (kernels_used(), kernels_used(fresh=True)) == (1, 2)


@slow
@on_both_releases
@pytest.mark.parametrize("cgroup_parent", [None, "none"], ids=["cgroup", "sampled"])
def test_the_host_caps_memory_that_no_cell_is_charged(cgroup_parent):
    """Full pipes that are only in flight on a socket have no owner that a sample could find."""
    code = """
import os, socket, sys, time
carriers = [socket.socketpair() for _ in range(int(sys.argv[1]))]
for sender, _ in carriers:
    for _ in range(16):
        pipes = [os.pipe() for _ in range(16)]
        for _, end in pipes: os.write(end, bytes(65536)), os.close(end)
        socket.send_fds(sender, [b"x"], [end for end, _ in pipes])
        for end, _ in pipes: os.close(end)
time.sleep(float(sys.argv[2]))
"""
    options = {"fresh": True, "memory": "32m", "timeout": 200, "cgroup_parent": cgroup_parent}
    with hutch.Sandbox(isolation="gvisor", **options) as box:
        assert box.run(code, args=["4", "0.3"]).ok  # 64 MiB, which is the documented gap
        assert box.run(code, args=["28", "100"]).status == "memory_limit"  # 448 MiB


@slow
def test_a_pandas_image():
    built = image.build("gvisor-data", ["pandas"], preload=["pandas"])
    code = "import numpy, pandas\nprint(pandas.read_csv('a.csv').groupby('k').v.sum().to_json())\n"
    code += "print(numpy.random.rand())"
    with hutch.Sandbox(isolation="gvisor", image="gvisor-data") as box:
        results = [box.run(code, files={"a.csv": "k,v\na,3\nb,4\na,5\n"}) for _ in range(2)]
    sums, draws = zip(*(result.stdout.split() for result in results), strict=True)
    assert set(sums) == {'{"a":8,"b":4}'}
    assert draws[0] != draws[1]
    assert results[0].sandbox.image_digest == built.digest


AS_A_USER = """
import hutch
with hutch.Sandbox(isolation="gvisor", mounts={"data": "/data"}) as box:
    print(box.run("import os; print(os.getuid(), open('/data').read())").stdout, end="")
    print(box.run("import time; kept = b'x' * (150 << 20); time.sleep(20)", memory="64m").status)
"""


@slow
@on_both_releases
def test_an_ordinary_user():
    user = {"user": 54322, "group": 54322, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(Path(hutch.__file__).parent, folder / "hutch")
        shutil.copy(gvisor.components()[0].path, folder)
        (folder / "data").write_text("private")
        (folder / "data").chmod(0o600)
        for path in [folder, *folder.rglob("*")] if user else []:
            os.chown(path, user["user"], user["group"])
        command = ["/usr/bin/python3" if user else sys.executable, "-c", AS_A_USER]
        said = subprocess.check_output(
            command, cwd=folder, env={"PATH": f"{folder}:/usr/bin"}, text=True, **user
        )
    assert said == "1000 private\nmemory_limit\n"
