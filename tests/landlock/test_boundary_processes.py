"""Processes under landlock isolation, which has no PID namespace."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hutch
from containment.probes import REACHED, REFUSED, attempt, inside, outside, program
from support import wait_until
from support.confinement import status
from support.processes import descendants, is_alive, named, spawner

SYSTEM_CALL = """
    import ctypes
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"{}")
    assert ctypes.CDLL(None).syscall(number, {}) >= 0
"""
QUEUED = "b'\\0' * 8 + b'\\xff' * 4 + bytes(116)"  # a siginfo_t with SI_QUEUE

# Each sends signal 0, or reads, or sets what is there already.
CALLS = {
    "kill": "os.kill(pid, 0)",
    "killpg": "os.killpg(pid, 0)",
    "tkill": SYSTEM_CALL.format("tkill", "pid, 0"),
    "tgkill": SYSTEM_CALL.format("tgkill", "pid, pid, 0"),
    "sigqueue": SYSTEM_CALL.format("rt_sigqueueinfo", f"pid, 0, {QUEUED}"),
    "tgsigqueue": SYSTEM_CALL.format("rt_tgsigqueueinfo", f"pid, pid, 0, {QUEUED}"),
    "high_bits": SYSTEM_CALL.format("kill", "ctypes.c_long(pid | 1 << 32), 0"),
    "getpgid": "os.getpgid(pid)",
    "getsid": "os.getsid(pid)",
    "read_limit": "import resource; resource.prlimit(pid, resource.RLIMIT_CPU)",
    "set_limit": "from resource import *; prlimit(pid, RLIMIT_CPU, getrlimit(RLIMIT_CPU))",
    "priority": "os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0))",
    "read_affinity": "os.sched_getaffinity(pid)",
    "set_affinity": "os.sched_setaffinity(pid, os.sched_getaffinity(0))",
    "scheduler": "os.sched_setscheduler(pid, os.sched_getscheduler(0), os.sched_getparam(0))",
    "parameters": "os.sched_setparam(pid, os.sched_getparam(0))",
}
NEVER = {
    "pidfd": "os.pidfd_open(pid)",
    "group_priority": "os.setpriority(os.PRIO_PGRP, pid, os.getpriority(os.PRIO_PROCESS, 0))",
    "owner": "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
    "thread_owner": "import fcntl, struct; fcntl.fcntl(os.pipe()[0], 15, struct.pack('ii', 1, pid))",
}


@pytest.mark.parametrize("case", CALLS | NEVER)
def test_no_call_reaches_another_run_or_the_caller(landlock_box, case):
    """A session's guest has the same user as the run, so only the boundary keeps them apart."""
    probe = (CALLS | NEVER)[case]
    with (
        landlock_box.session() as session,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as decoy,
    ):
        neighbour = session.run("import os; os.getpid()").value
        assert outside(attempt(probe, pid=decoy.pid)) == REACHED
        assert [inside(landlock_box, attempt(probe, pid=pid)) for pid in (neighbour, decoy.pid)] == [
            REFUSED
        ] * 2
        assert session.run(attempt(probe, pid=neighbour)).stdout.strip() == (
            REACHED if case in CALLS else REFUSED
        )


JOB_CONTROL = """
    import signal, subprocess, threading
    def start(script):
        child = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
        child.stdout.readline()
        return child
    alone, family = start("echo; exec sleep 20"), start("sleep 20 & echo; wait")
    alone.terminate()
    os.killpg(os.getpgid(family.pid), signal.SIGKILL)
    print(alone.wait(), family.wait(), family.stdout.read())
    print(subprocess.call(["timeout", "0.05", "sleep", "20"]))
    signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
    thread = threading.Thread(target=lambda: os.kill(os.getpid(), signal.SIGUSR1))
    thread.start(), thread.join()
    try:
        os.kill(alone.pid, 0)
    except ProcessLookupError:
        print("gone")
"""


def test_its_own_processes_can_be_signalled_as_usual(landlock_box):
    assert (
        inside(landlock_box, program(JOB_CONTROL))
        == outside(program(JOB_CONTROL))
        == "-15 -9 b''\n124\nhandled\ngone"
    )


@pytest.mark.parametrize("start", ["os.system(script)", "subprocess.run(script, shell=True, env={})"])
def test_a_childs_exit_does_not_interrupt_the_next_fork(landlock_box, start):
    script = "for n in $(seq 100); do : | : | : | : || exit; done; echo done"
    result = landlock_box.run(program(f"import subprocess; {start}", script=script), cpus=2, timeout=120)
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_a_guest_cannot_change_its_tag(landlock_box):
    for probe in "setrlimit(10, (1, 1))", "prlimit(os.getpid(), 10, (1, 1))":
        code = attempt(f"from resource import *; {probe}").replace("(OSError,", "(OSError, ValueError,")
        assert (inside(landlock_box, code), outside(code)) == (REFUSED, REACHED)


# A process that keeps moving to a new pid and session, for 3 seconds at most. It holds the test's FIFO.
RUNNER = """
    os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    end = time.monotonic() + 3
    if os.fork() == 0:
        while time.monotonic() < end:
            try:
                if os.fork():
                    os._exit(0)
                os.setsid()
            except OSError:
                pass
        time.sleep(20)
        os._exit(0)
    time.sleep(0.1)
"""


def has_reader(fifo):
    try:
        os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("options", [{}, {"cgroup_parent": "none"}], ids=["found", "none"])
def test_a_process_that_keeps_moving_does_not_outlive_its_run(decoys, options):
    os.mkfifo(fifo := decoys / "fifo", 0o644)
    code = program(RUNNER, fifo=str(fifo))
    with hutch.Sandbox(isolation="landlock", mounts={decoys: str(decoys)}, **options) as box:
        with box.session() as session:
            assert session.run(code).ok and has_reader(fifo)
        wait_until(lambda: not has_reader(fifo), seconds=10)
        assert box.run(code).ok
        wait_until(lambda: not has_reader(fifo), seconds=2)


APPLICATION = """
import hutch, sys
box = hutch.Sandbox(isolation="landlock", cgroup_parent="none")
session = box.session()
print(box._supervisor.pid, session.run(sys.argv[1]).value, flush=True)
input()
"""
DAEMON = """
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        time.sleep(60)
    os._exit(0)
os.wait()
os.getcwd()
"""


@pytest.mark.parametrize("victim", ["application", "supervisor", "spawner", "hutch-broker", "hutch-factory"])
def test_guests_and_their_files_go_when_one_of_hutchs_processes_is_killed(victim):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", APPLICATION, DAEMON], **pipes) as application:
        supervisor, workspace = application.stdout.readline().split()
        [broker] = named(spawner(supervisor), "hutch-broker")
        pids = {
            "application": application.pid,
            "supervisor": int(supervisor),
            "spawner": spawner(supervisor),
            "hutch-broker": broker,
        }
        doomed = descendants(broker)
        assert len(doomed) >= 5 and Path(workspace).exists()
        os.kill(pids.get(victim) or named(broker, victim)[0], signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, doomed)) and not Path(workspace).exists())
        application.kill()
    top = Path(workspace).parents[1]
    wait_until(lambda: not top.exists() or (victim == "spawner" and not os.listdir(top)))
    if top.exists():
        top.rmdir()


def test_a_sandbox_goes_on_after_its_broker_is_killed():
    with hutch.Sandbox(isolation="landlock") as box:
        assert box.run("").ok
        [broker] = named(spawner(box._supervisor.pid), "hutch-broker")
        os.kill(broker, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{broker}").exists())
        assert (
            inside(box, "import os; open('a', 'w').close(); os.chmod('a', 0o700); print('again')") == "again"
        )


def test_every_process_but_the_spawner_has_a_filter_and_no_capabilities():
    ours = int(status("self")["Seccomp_filters"][0])
    with (
        hutch.Sandbox(isolation="landlock", cgroup_parent="none", allow_hosts=["localhost:9"]) as box,
        box.session(),
    ):
        supervisor = box._supervisor.pid
        seen = [status(pid) for pid in (supervisor, *descendants(spawner(supervisor)))]
    assert {"hutch-broker", "hutch-sampler", "hutch-factory", "hutch-proxy"} < {
        each["Name"][0] for each in seen
    }
    for each in seen:
        assert (int(each["CapPrm"][0], 16), each["NoNewPrivs"]) == (0, ["1"])
        assert int(each["Seccomp_filters"][0]) > ours


def test_a_preload_cannot_reach_the_host(decoys, decoy_file):
    probes = [f"open({str(decoy_file)!r})", f"os.utime({str(decoy_file)!r})", f"os.kill({os.getpid()}, 0)"]
    source = "\n".join(map(attempt, probes))
    (shown := decoys / "shown").mkdir()
    (shown / "probes.py").write_text(f"said = []\ndef print(word): said.append(word)\n{source}")
    options = {"mounts": {shown: str(shown)}, "env": {"PYTHONPATH": str(shown)}, "preload": ["probes"]}
    with hutch.Sandbox(isolation="landlock", **options) as box:
        assert inside(box, "import probes; print(*probes.said)").split() == [REFUSED] * 3
    assert outside(source).split() == [REACHED] * 3
