import os
import signal
import subprocess
import sys
import threading

import pytest

import hutch
from support import wait_until
from support.processes import brokers, cgroups, children, descendants, factory, is_alive, spawner, template

BUSY = "import os, time\nif os.fork(): print('up', flush=True)\ntime.sleep(60)"
APPLICATION = f"""
import hutch
box = hutch.Sandbox()
session = box.session()
session.run("x = 1")
box.run({BUSY!r}, timeout=60, on_output=lambda stream, text: print(box._supervisor.pid, flush=True))
"""


def nothing_is_left(supervisor, processes):
    return not any(map(is_alive, processes)) and not cgroups(supervisor)


def start_application():
    application = subprocess.Popen(
        [sys.executable, "-c", APPLICATION], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    supervisor = int(application.stdout.readline())
    return application, supervisor, descendants(application.pid)


def test_no_guest_outlives_its_application():
    application, supervisor, processes = start_application()
    with application:
        assert len(processes) >= 9
        application.kill()
    wait_until(lambda: nothing_is_left(supervisor, processes))


def test_the_next_start_removes_what_was_left():
    application, supervisor, processes = start_application()
    with application:
        for pid in [*children(supervisor), supervisor, application.pid]:  # nobody is left to clean up
            os.kill(pid, signal.SIGKILL)

    def clean_after_a_start():
        hutch.Sandbox().close()
        return nothing_is_left(supervisor, processes)

    wait_until(clean_after_a_start)


@pytest.mark.parametrize(
    "victim",
    [lambda pid: pid, spawner, factory, template],
    ids=["supervisor", "spawner", "factory", "template"],
)
def test_a_kill_mid_run_is_a_fault_and_the_sandbox_recovers(victim):
    with hutch.Sandbox() as box:
        session, started = box.session(), threading.Event()
        session.run("x = 1")
        job = box.submit(BUSY, timeout=60, on_output=lambda stream, text: started.set())
        assert started.wait(30)
        supervisor = box._supervisor.pid
        processes = descendants(spawner(supervisor))
        os.kill(victim(supervisor), signal.SIGKILL)
        with pytest.raises(hutch.SandboxError):
            job.result()
        with pytest.raises((hutch.SandboxError, hutch.SessionEndedError)):
            session.run("x")
        wait_until(lambda: not any(map(is_alive, processes)))
        assert box.run("print(1)").stdout == "1\n"
    wait_until(lambda: not cgroups(supervisor))


def test_dead_spares_are_replaced():
    with hutch.Sandbox() as box:
        spares = wait_until(lambda: children(template(box._supervisor.pid)))
        for pid in spares:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in spares))
        assert box.run("print(1)").stdout == "1\n"


@pytest.mark.parametrize("options", [{}, {"fresh": True}, {"cgroup_parent": "none"}], ids=str)
def test_a_new_factory_serves_files_and_limits_as_the_first_did(options):
    """The supervisor's Landlock rules name the first factory's root, and cannot be changed."""
    with hutch.Sandbox(**options) as box:
        layers, supervisor = box.info.layers, box._supervisor.pid
        for _ in range(2):
            assert box.run("pass").ok
            ending = [factory(supervisor), *brokers(supervisor)]
            os.kill(ending[0], signal.SIGKILL)
            wait_until(lambda pids=ending: not any(os.path.exists(f"/proc/{pid}") for pid in pids))
            leaves_a_child = "import os, time; os.rename('in', 'out'); os.fork() or time.sleep(5)"
            result = box.run(leaves_a_child, files={"in": "x"})
            assert result.files == {"out": b"x"}
            hog = "import time; kept = b'x' * 2**26; time.sleep(5)"
            assert box.run(hog, memory="32m").status == "memory_limit"
        assert (box._supervisor.pid, box.info.layers) == (supervisor, layers)
