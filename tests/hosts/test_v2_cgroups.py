"""Where hutch puts its cgroups under v2, and that it takes them away again."""

import json

import pytest

from .catalog import AS_TESTER, SERVICE, after, in_delegated_v2, on

pytestmark = pytest.mark.slow

# Prints where the application is, and where the cgroups of two Sandboxes are while a session lives in one.
TWO_SANDBOXES = """
import glob, json, os, sys, hutch
options = {"require": ["cgroup"], "timeout": 120, **json.loads(sys.argv[1])}
own = lambda: open("/proc/self/cgroup").read().strip().removeprefix("0::")
before = own()
with hutch.Sandbox(**options) as first, hutch.Sandbox(**options) as second, first.session() as session:
    assert session.run("x = 6").ok and second.run("pass").ok and session.run("x * 7").value == 42
    trees = glob.glob("**/hutch-sandbox-*", root_dir="/sys/fs/cgroup", recursive=True)
    parents = ["/" + os.path.dirname(tree) for tree in trees]
    notices = first.info.notices + second.info.notices
    print(json.dumps({"before": before, "after": own(), "parents": parents, "notices": notices}))
"""
KILLED_MID_RUN = """
import os, signal, hutch
with hutch.Sandbox(require=["cgroup"], timeout=120) as box:
    die = lambda stream, text: os.kill(os.getpid(), signal.SIGKILL)
    box.run("import time; print(flush=True); time.sleep(60)", on_output=die)
"""


def two_sandboxes(**options):
    return ["python", "-c", TWO_SANDBOXES, json.dumps(options)]


def places(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_all_goes(guest):
    left = "find /sys/fs/cgroup -name 'hutch-sandbox-*' -o -name 'hutch-*.scope'"
    assert guest.sh(f'for _ in $(seq 60); do [ -n "$({left})" ] || break; sleep 1; done; {left}') == ""


def test_a_login_gets_a_scope_for_each_sandbox_and_itself_stays(lab):
    seen = places(lab.login(two_sandboxes()))
    assert (seen["after"], seen["notices"]) == (seen["before"], [])
    assert len(set(seen["parents"])) == 2
    assert all("/user@1000.service/" in parent and parent.endswith(".scope") for parent in seen["parents"])
    assert_all_goes(lab.guest("systemd"))


def test_a_killed_application_leaves_no_scope(lab):
    assert lab.login(["python", "-c", KILLED_MID_RUN]).returncode == 128 + 9
    assert_all_goes(lab.guest("systemd"))


def test_a_delegated_service_keeps_its_sandboxes_beneath_it(lab):
    service = [*SERVICE, "--uid=tester", "--property=Delegate=yes"]
    seen = places(on(lab.guest("systemd"), service, two_sandboxes()))
    assert seen["parents"] == [seen["before"]] * 2
    assert seen["after"] == seen["before"] + "/hutch-caller"
    [notice] = seen["notices"]  # the second Sandbox moved nothing
    assert "hutch-caller" in notice and "move_caller" in notice


def test_a_service_that_declines_the_move_stays_and_gets_a_scope(lab):
    service = [*SERVICE, "--property=Delegate=yes"]
    seen = places(on(lab.guest("systemd"), service, two_sandboxes(move_caller=False)))
    assert (seen["after"], seen["notices"]) == (seen["before"], [])
    assert all(parent.endswith(".scope") for parent in seen["parents"])


def test_with_no_systemd_a_caller_that_declines_the_move_has_no_cgroup(lab):
    run = "hutch run --no-move-caller"
    script = f"{run} --json -c pass; {run} --require=cgroup -c pass; cat /proc/$$/cgroup"
    done = on(lab.guest("plain_v2"), in_delegated_v2(), ["sh", "-c", script])
    assert "sampled_limits" in done.stdout and "hutch-caller" not in done.stdout
    assert "move_caller is off" in done.stderr


def test_a_service_that_can_get_no_cgroup_is_told_how(lab):
    done = on(
        lab.guest("systemd"), [*SERVICE, "--uid=nobody"], ["hutch", "run", "--require=cgroup", "-c", ""]
    )
    assert done.returncode == 125
    assert "Delegate=yes" in done.stderr


def test_a_named_parent_is_used_and_nothing_is_moved(lab):
    guest = lab.guest("plain_v2")
    guest.sh("mkdir /sys/fs/cgroup/named")
    seen = places(on(guest, [], two_sandboxes(cgroup_parent="/sys/fs/cgroup/named")))
    assert seen == {"before": "/", "after": "/", "parents": ["/named"] * 2, "notices": []}
    assert_all_goes(guest)


def test_a_named_parent_that_holds_processes_is_refused(lab):
    inside = after("mkdir /sys/fs/cgroup/busy; echo $$ >/sys/fs/cgroup/busy/cgroup.procs")
    done = on(lab.guest("plain_v2"), inside, ["hutch", "run", "--cgroup-parent=/busy", "-c", "print(1)"])
    assert (done.returncode, done.stdout) == (125, "")
    assert "holds processes" in done.stderr


def test_a_killed_application_leaves_no_cgroup(lab):
    guest = lab.guest("plain_v2")
    assert on(guest, in_delegated_v2(), ["python", "-c", KILLED_MID_RUN]).returncode == -9
    assert_all_goes(guest)


@pytest.mark.parametrize(("layer", "returncode"), [("cgroup", 125), ("landlock", 125), ("seccomp", 0)])
def test_a_required_layer_must_be_there(lab, layer, returncode):
    done = on(lab.guest("plain_v2"), AS_TESTER, ["hutch", "run", f"--require={layer}", "-c", "print(1)"])
    assert (done.returncode, done.stdout) == (returncode, "" if returncode else "1\n")
    assert returncode == 0 or layer in done.stderr
