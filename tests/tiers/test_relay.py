"""The host's side of a tier, against a kernel that lies, hangs or dies. See puppet.c."""

import contextlib
import os
import signal
import struct
import subprocess
import sys

import pytest

import hutch
from support import cli, faults, wait_until
from tiers import stand_ins

pytestmark = pytest.mark.slow

EXIT, RAW, HOG, PROBE, LOG, COMMAND = range(1000, 1006)
READY, FAILED, DONE, RESULT, STDOUT, STDERR, DISPLAY, VALUE, EXCEPTION, FILE, DENIED, TOOL_CALL, TAKEN = (
    range(32, 45)
)
TUNNEL, OPEN, DATA, PASSED, END = 56, 1, 2, 3, 5


def frame(kind, data=b"", job=0, size=None):
    return struct.pack("<III", len(data) if size is None else size, job, kind) + data


def result(status=0, exit_code=0, signal=-1, limits_hit=0, wall_us=1, cpu_us=1):
    return frame(
        RESULT,
        struct.pack("<BBBBiiIQQQ24x", status, 0, 0, 0, exit_code, signal, limits_hit, wall_us, cpu_us, 1),
    )


def tunnelled(signal, data=b"", connection=1):
    return frame(TUNNEL, struct.pack("<II", connection, signal) + data)


HONEST = frame(STDOUT, b"hello") + frame(FILE, b"a.txt\0text") + result()


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("puppet")
    stand_ins.make_puppet(folder / "emulates")
    stand_ins.make_puppet(folder / "boots")
    stand_ins.make_rootfs(folder / "rootfs")
    done = cli("setup", "microvm", *stand_ins.make_kernel(folder), env=staged(folder, "emulates"))
    assert done.returncode == 0, done.stderr
    return folder


def staged(folder, puppet):
    path = f"{folder / puppet / 'bin'}:{os.environ['PATH']}"
    return {**os.environ, "HUTCH_HOME": str(folder / "home"), "PATH": path, "HUTCH_MICROVM_EMULATE": ""}


@pytest.fixture
def open_box(stage, monkeypatch):
    with contextlib.ExitStack() as boxes:

        def open_box(puppet="emulates", **options):
            for name, value in staged(stage, puppet).items():
                monkeypatch.setenv(name, value)
            options = {"isolation": "microvm", "emulate": True, "rootfs": stage / "rootfs", **options}
            return boxes.enter_context(hutch.Sandbox(**options))

        yield open_box


@pytest.fixture
def own_monitors():
    """Other tests' Sandboxes may still be open."""
    others = stand_ins.monitors()
    return lambda: stand_ins.monitors() - others


def play(box, script, **options):
    return box.run("pass", stdin=script, **options)


def hold(box, **options):
    """A job that the kernel has, and will never answer."""
    heard = []
    job = box.submit("pass", stdin=frame(STDOUT, b"x"), on_output=lambda *_: heard.append(True), **options)
    wait_until(lambda: heard)
    return job


def test_an_honest_answer_is_passed_on(open_box):
    answer = play(open_box(), HONEST)
    assert (answer.status, answer.stdout, answer.files) == ("ok", "hello", {"a.txt": b"text"})
    assert answer.sandbox.isolation == "microvm"


LIES = {
    "unknown_type": frame(99, b"x"),
    "a_request": frame(2, b"x"),
    "a_second_greeting": frame(READY, b"x"),
    "another_job": frame(RAW, frame(STDOUT, b"x", job=777777)),
    "a_huge_frame": frame(RAW, frame(FILE, job=1, size=0xFFFFFFFF)),
    "empty_output": frame(STDOUT),
    "too_much_output": frame(STDOUT, b"x" * 600) + frame(STDERR, b"x" * 600),
    "too_much_in_a_value": frame(VALUE, b'"' + b"x" * 1200 + b'"'),
    "two_values": frame(VALUE, b"1") * 2,
    "broken_json": frame(VALUE, b'1,"status":"ok"'),
    "a_display_that_is_no_object": frame(DISPLAY, b"[]"),
    "a_broken_exception": frame(EXCEPTION, b"type"),
    "a_file_outside": frame(FILE, b"../a\0x"),
    "an_absolute_file": frame(FILE, b"/tmp/a\0x"),
    "a_file_with_no_name": frame(FILE, b"abc"),
    "files_over_the_disk": frame(FILE, b"a\0" + bytes(40000)) + frame(FILE, b"b\0" + bytes(40000)),
    "a_refused_host": frame(DENIED, b"host\0example.test"),
    "endless_denials": frame(DENIED, b"tool\0a") * 101,
    "a_tool_not_offered": frame(TOOL_CALL, b"secret\0[[],{}]"),
    "endless_acknowledgements": frame(TAKEN) * 2,
    "done_for_a_run": frame(DONE),
    "a_short_result": frame(RESULT, b"\0"),
    "an_unknown_status": result(status=200),
    "an_exit_and_a_signal": result(exit_code=1, signal=9),
    "a_wild_exit_code": result(exit_code=70000),
    "an_unknown_limit": result(limits_hit=1 << 31),
    "a_wild_usage": result(cpu_us=1 << 63),
    "a_tunnel_with_no_allow_list": tunnelled(OPEN),
    "death": frame(EXIT),
}


@pytest.mark.parametrize("case", LIES)
def test_a_lie_ends_the_kernel_and_the_next_run_has_another(open_box, own_monitors, case):
    box = open_box(output=1000, disk="64k")
    (first,) = own_monitors()
    with pytest.raises(hutch.SandboxError, match="the microvm kernel"):
        play(box, LIES[case] + result())
    assert play(box, HONEST).stdout == "hello"
    wait_until(lambda: first not in own_monitors())


TUNNEL_LIES = {
    "no_head": frame(TUNNEL, b"x"),
    "never_opened": tunnelled(DATA, b"x"),
    "opened_twice": tunnelled(OPEN) * 2,
    "too_large": tunnelled(OPEN) + tunnelled(DATA, bytes(70000)),
    "after_its_end": tunnelled(OPEN) + tunnelled(END) + tunnelled(DATA, b"x"),
    "unasked_credit": tunnelled(OPEN) + tunnelled(PASSED) * 2,
    "too_many": b"".join(tunnelled(OPEN, connection=number) for number in range(1, 600)),
}


def test_a_tunnel_keeps_to_its_rules(open_box):
    box = open_box(allow_hosts=["decoy.invalid"])
    assert play(box, tunnelled(OPEN) + tunnelled(DATA, b"x") + HONEST).ok
    for script in TUNNEL_LIES.values():
        with pytest.raises(hutch.SandboxError, match="the microvm kernel"):
            play(box, script + HONEST)


def test_one_kernel_serves_every_run(open_box, own_monitors):
    box = open_box()
    before = own_monitors()
    assert all(play(box, HONEST).ok for _ in range(20))
    assert own_monitors() == before


def test_fresh_gives_each_run_a_kernel_that_was_started_ahead(open_box, own_monitors):
    box = open_box(fresh=True)
    used = set()
    for _ in range(3):
        used.update(wait_until(lambda: own_monitors() - used))
        assert play(box, HONEST).ok
        wait_until(lambda: not own_monitors() & used)
    assert len(used) == 3


def test_what_does_not_fit_gets_another_kernel(open_box, own_monitors):
    box = open_box(memory="64m", concurrency=1)
    with box.session(), box.session(), box.session():
        assert len(own_monitors()) == 1
        assert play(box, HONEST).ok
        assert len(own_monitors()) == 2
    arguments = play(box, frame(COMMAND) + result(), memory="1g").stdout.split("\0")
    assert int(arguments[arguments.index("-m") + 1].removesuffix("M")) > 1024


def test_a_kernel_cannot_claim_more_time_than_passed(open_box):
    assert play(open_box(), result(wall_us=10**12)).usage.wall_ms < 600_000


def test_a_kernels_words_cannot_drive_a_terminal(open_box):
    box = open_box()
    for script in (
        frame(FAILED, struct.pack("<I", 999) + b"bad\x1b[2J"),
        frame(LOG, b"bad\x1b[2J") + frame(EXIT),
    ):
        with pytest.raises(hutch.SandboxError, match="bad") as raised:
            play(box, script)
        assert "\x1b" not in str(raised.value)


def test_tool_calls_are_capped_outside(open_box):
    call = frame(TOOL_CALL, b'echo\0[["' + b"x" * 100 + b'"],{}]')
    calls = []
    tools = {"echo": calls.append}
    with open_box(tool_size=50).session(tools=tools) as session, pytest.raises(hutch.SandboxError):
        session.run("pass", stdin=call)
    assert calls == []
    with open_box().session(tools=tools) as session:
        assert session.run("pass", stdin=call + result(exit_code=-1)).ok
    assert calls == ["x" * 100]


def test_a_siblings_fault_is_an_error_and_no_verdict(open_box):
    box = open_box(concurrency=2)
    sibling = hold(box)
    with box.session() as idle:
        with pytest.raises(hutch.SandboxError):
            play(box, frame(EXIT))
        with pytest.raises(hutch.SandboxError):
            sibling.result()
        with pytest.raises(hutch.SandboxError):
            idle.run("pass")


def test_a_kernel_of_ones_own_gives_the_verdict_on_output(open_box):
    answer = play(open_box(fresh=True), frame(STDOUT, b"x" * 600) * 2, output=1000)
    assert (answer.status, answer.limits_hit, len(answer.stdout)) == ("output_limit", ["output"], 600)


def test_the_deadline_is_kept_outside(open_box):
    """All at once, since each waits out the same grace."""
    shared, exclusive, cancelling = open_box(), open_box(fresh=True), open_box()
    jobs = [hold(shared, timeout=0.1), hold(exclusive, timeout=0.1), hold(cancelling, timeout=3000)]
    jobs[2].cancel()
    with pytest.raises(hutch.SandboxError, match="stopped answering"):
        jobs[0].result()
    assert [(job.result().status, job.result().stdout) for job in jobs[1:]] == [
        ("timeout", "x"),
        ("cancelled", "x"),
    ]
    assert all(play(box, HONEST).ok for box in (shared, exclusive, cancelling))


def test_memory_is_capped_outside(open_box):
    box = open_box(memory="8m", concurrency=2, require=["kernel_cgroup"])
    assert play(box, frame(HOG, b"100\0") + result()).ok
    assert play(box, frame(HOG, b"1000\0") + result()).status == "memory_limit"
    sibling = hold(box)
    with pytest.raises(hutch.SandboxError, match="out of memory"):
        play(box, frame(HOG, b"1000\0") + result())
    with pytest.raises(hutch.SandboxError, match="out of memory"):
        sibling.result()


def test_the_monitor_is_confined(open_box, stage, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.touch()
    decoy.chmod(0o666)
    control = subprocess.check_output([stage / "emulates/bin/qemu-system-x86_64", decoy], text=True)
    assert control.split() == ["read", "write", "socket", "fork"]
    box = open_box()
    assert play(box, frame(PROBE, bytes(decoy) + b"\0") + result()).stdout == "\0"
    assert play(box, frame(PROBE, b"/machine/system\0") + result()).stdout == "read \0"


def test_a_kernel_that_cannot_be_measured_is_stopped(open_box, tmp_path, monkeypatch):
    fail = faults.inject(tmp_path, monkeypatch)
    box = open_box()
    if "kernel_cgroup" not in box.info.layers:
        pytest.skip("this host gives hutch no cgroup")
    assert play(box, HONEST).ok
    fail(faults.CPU_TIME)
    with pytest.raises(hutch.SandboxError, match="could not be measured"):
        play(box, HONEST)


def test_emulation_needs_consent(open_box, stage):
    with pytest.raises(hutch.UnavailableError, match="HUTCH_MICROVM_EMULATE=1"):
        open_box(emulate=False)
    with pytest.raises(hutch.UnavailableError, match='"kvm" is not in force'):
        open_box(require=["kvm"])
    consenting = {**staged(stage, "emulates"), "HUTCH_MICROVM_EMULATE": "1"}
    code = f"import hutch; print(hutch.run('pass', stdin={HONEST!r}, isolation='microvm', rootfs={str(stage / 'rootfs')!r}).sandbox.layers)"  # noqa: E501
    assert "emulation" in subprocess.check_output([sys.executable, "-c", code], env=consenting, text=True)


@pytest.mark.parametrize(("version", "is_single"), [("7.2.19", True), ("8.1.0", False), ("10.0.13", False)])
def test_an_old_qemu_emulates_on_one_thread(open_box, stage, version, is_single):
    stand_ins.make_puppet(stage / version, "qemu-system-x86_64", f'-DVERSION="{version}"')
    arguments = play(open_box(version), frame(COMMAND) + result()).stdout.split("\0")
    assert ("thread=single" in arguments[arguments.index("-accel") + 1]) == is_single


OPEN_THREE = """
import hutch, sys
from concurrent.futures import ThreadPoolExecutor

def accelerator(_):
    with hutch.Sandbox(isolation="microvm", emulate=True, rootfs=sys.argv[1]) as box:
        arguments = box.run("pass", stdin=bytes.fromhex(sys.argv[2])).stdout.split("\\0")
        (layer,) = {"kvm", "emulation"} & set(box.info.layers)
        assert (arguments[arguments.index("-accel") + 1] == "kvm") == (layer == "kvm")
        return layer

print(*set(ThreadPoolExecutor(3).map(accelerator, range(3))))
"""


def accelerator_chosen(stage, puppet, use_kvm):
    """Opens three Sandboxes at once, where /dev/null stands in for /dev/kvm."""
    hide = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev", "--dev-bind", "/dev/null", "/dev/kvm"]
    command = [*hide, sys.executable, "-c", OPEN_THREE, stage / "rootfs", (frame(COMMAND) + result()).hex()]
    variables = {**staged(stage, puppet), "HUTCH_MICROVM_KVM": use_kvm}
    return subprocess.check_output(command, env=variables, text=True).strip()


@pytest.mark.parametrize(("puppet", "layer"), [("emulates", "emulation"), ("boots", "kvm")])
def test_kvm_is_used_only_when_the_probe_boots_and_the_outcome_is_kept(stage, puppet, layer):
    memo = stage / "home/microvm/kvm-probe-qemu"
    memo.unlink(missing_ok=True)
    assert accelerator_chosen(stage, puppet, "") == layer
    written = memo.stat().st_mtime_ns
    assert (accelerator_chosen(stage, puppet, ""), memo.stat().st_mtime_ns) == (layer, written)


@pytest.mark.parametrize(("same_boot", "layer"), [(True, "kvm"), (False, "emulation")])
def test_a_probe_that_the_machine_did_not_survive_is_not_repeated(stage, same_boot, layer):
    """One that was only interrupted, in this boot, is."""
    (stage / "home/microvm/kvm-probe-qemu").unlink(missing_ok=True)
    mark = stage / "home/microvm/kvm-probe-running"
    with open("/proc/sys/kernel/random/boot_id") as boot_id:
        mark.write_text(boot_id.read() if same_boot else "an earlier boot\n")
    try:
        assert (accelerator_chosen(stage, "boots", ""), mark.exists()) == (layer, not same_boot)
    finally:
        mark.unlink(missing_ok=True)


def test_a_slow_host_can_ask_for_a_longer_probe(stage, monkeypatch):
    (stage / "home/microvm/kvm-probe-qemu").unlink(missing_ok=True)
    for factor, seconds in ("", 10), ("3", 30):
        monkeypatch.setenv("HUTCH_MICROVM_SLOWDOWN", factor)
        assert accelerator_chosen(stage, "emulates", "") == "emulation"
        assert f"with it in {seconds} s" in (stage / "home/microvm/kvm-probe-qemu").read_text()


@pytest.mark.parametrize("factor", ["0", "-1", "1.5", "1001", "slow"])
def test_a_bad_slowdown_is_refused(open_box, monkeypatch, factor):
    monkeypatch.setenv("HUTCH_MICROVM_SLOWDOWN", factor)
    with pytest.raises(hutch.OptionError, match="HUTCH_MICROVM_SLOWDOWN"):
        open_box()


def test_kvm_can_be_turned_off(open_box, stage):
    memo = stage / "home/microvm/kvm-probe-qemu"
    memo.unlink(missing_ok=True)
    assert (accelerator_chosen(stage, "boots", "0"), memo.exists()) == ("emulation", False)
    with pytest.raises(hutch.UnavailableError, match="HUTCH_MICROVM_KVM=0"):
        open_box("boots", emulate=False)


def test_the_kernel_ends_with_its_sandbox_or_its_supervisor(open_box, own_monitors, stage, tmp_path):
    before = set(stand_ins.descendants())
    box = open_box(mounts={tmp_path: "/data"})
    assert len(list(stage.glob("home/microvm/cache/private-*"))) == 1
    box.close()
    assert set(stand_ins.descendants()) <= before
    assert not list(stage.glob("home/microvm/cache/private-*"))

    open_box()
    (monitor,) = own_monitors()
    supervisor = next(pid for pid in stand_ins.descendants() if monitor in stand_ins.descendants(pid))
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not stand_ins.is_monitor(monitor))
    open_box()  # which sweeps the dead one's cgroups
