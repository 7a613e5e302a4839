"""A real microVM. The shared suites run against it too; see support/tiers/microvm.py."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import elftools
import pytest

import hutch
from hutch import image
from support import CACHE, cli, wait_until
from support.images import export, record, write_tree
from support.tiers.microvm import KERNEL_RECORD, KVM_MONITOR, MICROVM, USES_FIRECRACKER
from tiers import stand_ins

pytestmark = pytest.mark.slow

BOOT_ID = "print(open('/proc/sys/kernel/random/boot_id').read())"


@pytest.fixture(scope="module", autouse=True)
def _prepared():
    MICROVM.prepare()


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    write_tree(folder, {"a.txt": "before", "sub/b.txt": "b"})
    return folder


@pytest.fixture(scope="module")
def opened(shown):
    """One Sandbox for most tests, and its monitor."""
    others = stand_ins.monitors()
    with MICROVM.open(mounts={shown: "/data"}) as box:
        yield box, lambda: stand_ins.monitors() - others


@pytest.fixture
def vm(opened):
    return opened[0]


def test_the_guest_has_a_kernel_of_its_own_with_cgroup_v2(vm):
    guest = json.loads((CACHE / "microvm-home" / KERNEL_RECORD).read_text())
    result = vm.run("import os; print(os.uname().release, open('/proc/self/cgroup').read())")
    release, cgroup = result.stdout.split()
    assert (release, cgroup[:3]) == (guest["release"], "0::")
    assert {"microvm", "confined_vmm", "cgroup", "seccomp", "landlock"} <= set(result.sandbox.layers)
    assert {"kvm", "emulation"} & set(result.sandbox.layers) == {"kvm" if KVM_MONITOR else "emulation"}
    assert ("firecracker" in result.sandbox.layers) == USES_FIRECRACKER


def test_the_guest_cannot_have_guests_of_its_own(vm):
    flags = set(vm.run("print(open('/proc/cpuinfo').read())").stdout.split())
    assert flags & {"sse2", "svm", "vmx"} == {"sse2"}


def test_the_guest_knows_the_time(vm):
    before = time.time()
    assert before - 60 < float(vm.run("import time; print(time.time())").stdout) < time.time() + 60


def test_the_monitor_is_confined(opened):
    process = Path(f"/proc/{min(opened[1]())}")
    has_jailer = "jailer" in opened[0].info.layers
    assert has_jailer == (USES_FIRECRACKER and os.geteuid() == 0)
    status = stand_ins.status(process)
    assert "0" not in (status["Uid"] + " " + status["Gid"] + " " + status["Groups"]).split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert int(status["Seccomp_filters"]) >= 2  # ours and its own
    for kind in ["mnt", "pid", "net", "ipc", "uts"] + ["user"] * (not has_jailer):
        assert (process / "ns" / kind).readlink() != Path("/proc/self/ns", kind).readlink()
    parts = {name for name in os.listdir(process / "root/machine") if not name.endswith(".json")}
    assert parts == {"initramfs", "kernel", "mounts", "system"}
    mounts = [line.split()[4:6] for line in (process / "mountinfo").read_text().splitlines()]
    writable = [point for point, flags in mounts if not flags.startswith("ro")]
    if has_jailer:
        jail = {"dev", "firecracker", "firecracker.pid", "machine", "run", "tmp"}
        assert (set(os.listdir(process / "root")), writable) == (jail, ["/"])
        assert stand_ins.status(Path("/proc", status["PPid"]))["Uid"] == status["Uid"]
    else:
        assert (int(status["CapBnd"], 16), writable) == (0, ["/proc"] + ["/tmp"] * USES_FIRECRACKER)
        assert list(map(os.path.basename, process.glob("root/etc/*"))) == ["ld.so.cache"] * (
            not USES_FIRECRACKER
        )


def test_bulk_crosses_whole(vm):
    data = os.urandom(3 << 20)
    code = "import shutil, sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); shutil.copy('a', 'b')"
    result = vm.run(code, stdin=data, files={"a": data})
    assert (result.stdout_bytes == data, result.files == {"b": data}) == (True, True), result.stderr


def test_calls_sessions_tools_and_files(vm):
    assert vm.call("def add(a, b): return a + b", "add", args=[1, 2]).value == 3
    with vm.session(tools={"double": lambda n: 2 * n}) as session:
        session.write_file("in.txt", "21")
        assert session.run("x = double(int(open('in.txt').read())); open('out.txt', 'w').write('y')").ok
        with pytest.raises(FileNotFoundError):
            session.read_file("absent")
        assert sorted(session.list_files()) == ["in.txt", "out.txt"]
        assert session.read_file("out.txt") == b"y"
        assert session.run("x").value == 42


def test_streaming_and_cancelling(vm):
    heard = []
    job = vm.submit(
        "import time; print('a', flush=True); time.sleep(200)", on_output=lambda _, text: heard.append(text)
    )
    wait_until(lambda: "".join(heard) == "a\n", 200)
    job.cancel()
    assert (job.result().status, job.result().stdout) == ("cancelled", "a\n")


def test_mounts_are_as_they_were_when_the_sandbox_opened(vm, shown):
    (shown / "a.txt").write_text("after")
    code = "print(open('/data/a.txt').read(), open('/data/sub/b.txt').read())"
    assert vm.run(code).stdout == "before b\n"


def test_only_common_programs_are_there(vm):
    code = "import shutil; print([name for name in ('sh', 'sort', 'gcc') if shutil.which(name)])"
    assert hutch.run(code).stdout == "['sh', 'sort', 'gcc']\n"
    assert vm.run(code).stdout == "['sh', 'sort']\n"


def test_a_kernel_that_dies_is_replaced(opened):
    vm, monitors = opened
    first = vm.run(BOOT_ID).stdout
    assert vm.run(BOOT_ID).stdout == first
    heard = []
    job = vm.submit(
        "import time; print(flush=True); time.sleep(200)", on_output=lambda *_: heard.append(True)
    )
    wait_until(lambda: heard, 200)
    killed = monitors()
    os.kill(min(killed), signal.SIGKILL)
    with pytest.raises(hutch.SandboxError, match="kernel died"):
        job.result()
    early = vm.submit("import time; time.sleep(200)")
    booting = wait_until(lambda: monitors() - killed, 200)
    early.cancel()
    assert early.result().status == "cancelled"
    second = vm.run(BOOT_ID)
    assert booting <= monitors()
    assert second.ok and second.stdout != first


def test_the_scan_covers_its_kernel_and_qemu(tmp_path):
    release = platform.freedesktop_os_release()["VERSION_ID"]
    fixes = [("OPEN", "linux", "99"), ("MENDED", "linux", "6.0"), ("QEMU", "qemu", "9:99")]
    db = export(tmp_path / "osv.zip", *(record(*fix, ecosystem=f"Debian:{release}") for fix in fixes))
    findings = image.scan(isolation="microvm", db=db).findings
    assert {each.id for each in findings if each.package.kind == "isolation"} == {"OPEN", "QEMU"}


def test_a_pandas_image():
    built = image.build("vm-data", ["pandas"], preload=["pandas"])
    code = "import pandas; print(pandas.read_csv('a.csv').groupby('k').v.sum().to_json())"
    with MICROVM.open(image="vm-data") as box:
        result = box.run(code, files={"a.csv": "k,v\na,3\nb,4\na,5\n"})
    for disk in (CACHE / "microvm-home/microvm/cache").glob("image-*"):
        disk.unlink()  # each build of the image has its own
    assert result.stdout == '{"a":8,"b":4}\n', result.stderr
    assert result.sandbox.image_digest == built.digest


@pytest.mark.usefixtures("vm")  # so that the disks are built
def test_a_boot_that_stalls_is_started_again():
    others = stand_ins.monitors()
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(hutch.run, "print(1+1)", **MICROVM.options)
        wait_until(lambda: stand_ins.monitors() - others)
        (stalled,) = stand_ins.monitors() - others
        os.kill(stalled, signal.SIGSTOP)
        assert answer.result().stdout == "2\n"
    assert not stand_ins.is_monitor(stalled)


def test_doctor_boots_one_and_says_how(vm):
    checks = json.loads(cli("doctor", "--json", "--emulate", timeout=600).stdout)["checks"]
    row = next(
        check for check in checks if check["name"] == ("firecracker" if USES_FIRECRACKER else "microvm")
    )
    assert row["ok"], row["fix"]
    how = {None: "under emulation", "qemu": "with KVM", "firecracker": "with Firecracker"}
    assert how[KVM_MONITOR] in row["detail"]


AS_A_USER = f"""
import hutch
with hutch.Sandbox(**{MICROVM.options}, fresh=True, mounts={{"data": "/data"}}) as box:
    result = box.run("print(open('/data').read())")
print(result.stdout.strip(), "cgroup" in result.sandbox.layers)
"""


def test_an_ordinary_user_with_fresh():
    """The guest kernel gives exact limits even where the host has no cgroup to give."""
    user = {"user": 54321, "group": 54321, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(Path(hutch.__file__).parent, folder / "lib/hutch")
        shutil.copytree(Path(elftools.__file__).parent, folder / "lib/elftools")
        shutil.copytree(
            CACHE / "microvm-home", folder / "home", ignore=shutil.ignore_patterns("cache", "kvm-*")
        )
        (folder / "data").write_text("private")
        (folder / "data").chmod(0o600)
        for path in [folder, *folder.rglob("*")] if user else []:
            os.chown(path, user["user"], user["group"])
        variables = {
            "PATH": "/usr/bin",
            "HUTCH_HOME": str(folder / "home"),
            **{name: value for name, value in os.environ.items() if name.startswith("HUTCH_MICROVM_")},
            "PYTHONPATH": str(folder / "lib"),
        }
        command = ["/usr/bin/python3" if user else sys.executable, "-c", AS_A_USER]
        assert (
            subprocess.check_output(command, cwd=folder, env=variables, text=True, **user) == "private True\n"
        )
