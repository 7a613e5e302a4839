"""Landlock isolation on hosts that nobody has changed for hutch. `make hosts` runs more on them."""

import json
import re
from typing import NamedTuple

import pytest

from .catalog import AS_TESTER, LANDLOCK_HOSTS, on
from .suite import run_tests

pytestmark = pytest.mark.slow


class Facts(NamedTuple):
    """What makes a host the one that it claims to be."""

    uid: int
    capabilities: int
    filtered: bool
    landlock: int
    read_only_root: bool = False
    scratch: str = "/tmp"


DOCKER_CAPABILITIES, PODMAN_CAPABILITIES = 0xA80425FB, 0x800405FB
FACTS = {
    "default-docker-root": Facts(0, DOCKER_CAPABILITIES, True, 6),
    "default-docker-user": Facts(1000, 0, True, 6),
    "default-podman-root": Facts(0, PODMAN_CAPABILITIES, True, 6),
    "default-podman-rootless": Facts(0, PODMAN_CAPABILITIES, True, 6),
    "restricted-pod": Facts(1000, 0, True, 6, read_only_root=True),
    "restricted-pod-no-tmp": Facts(1000, 0, True, 6, read_only_root=True, scratch="/dev/shm"),
    "like-ubuntu-24.04": Facts(1000, 0, True, 4),
    "debian-13": Facts(1000, 0, False, 6),
    "debian-12": Facts(1000, 0, False, 2),
}
HAS_NAMESPACES = ("debian-13", "debian-12")


@pytest.fixture(scope="module", params=LANDLOCK_HOSTS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def seen(lab, name):
    isolation = "landlock" if name in HAS_NAMESPACES else "auto"
    done = LANDLOCK_HOSTS[name].run(lab, ["python", "tests/hosts/landlock_sampler.py", isolation])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_host_is_as_described(name, seen):
    assert seen["host"] == FACTS[name]._asdict()


def test_the_default_starts_or_names_both_ways_on(name, seen):
    if name in HAS_NAMESPACES:
        assert (seen["default"], seen["notices"]) == ("container", [])
        return
    assert re.search(r'isolation "landlock".*HUTCH_ISOLATION=auto.*docs/hosts.md', seen["default"])
    assert "container isolation does not start here" in seen["notices"][0]


def test_a_program_runs_and_nothing_is_left(seen):
    ordinary = seen["ordinary"]
    assert (ordinary["status"], ordinary["stdout"], ordinary["files"]) == ("ok", "42\n", ["made"]), ordinary
    assert (seen["isolation"], seen["left"]) == ("landlock", [])


def test_a_session_has_state_files_and_tools(name, seen):
    answer, _, folder = seen["session"]
    assert answer == 42
    assert folder.startswith(f"{FACTS[name].scratch}/hutch-")


def test_the_layers_are_true(name, seen):
    status = dict(re.findall(r"(\w+):\s*(\S+)", seen["status"]["stdout"]))
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    is_separate = int(status["Uid"]) != FACTS[name].uid
    assert is_separate == (FACTS[name].uid == 0)
    wanted = {"no_capabilities", "no_new_privs", "seccomp", "rlimits", "landlock"}
    wanted |= {"cgroup" if LANDLOCK_HOSTS[name].cgroup else "sampled_limits"}
    assert set(seen["ordinary"]["layers"]) == wanted | ({"separate_user"} if is_separate else set())


def test_decoys_are_out_of_reach(seen):
    everything = ["read", "truncate", "chmod", "port", "abstract socket", "signal", "environment"]
    assert seen["decoys"] == {"outside": everything, "inside": ["ok", []]}


def test_limits_hold(seen):
    assert (seen["memory_over"]["status"], seen["timeout"]["status"]) == ("memory_limit", "timeout")
    assert (seen["forks"]["stdout"], seen["forks"]["limits_hit"]) == ("7\n", ["processes"])
    assert (seen["disk"]["status"], seen["disk"]["limits_hit"]) == ("error", ["disk"])


@pytest.mark.parametrize("host", ["crun-like-docker", "landlock-abi-4"])
def test_guests_are_contained(lab, host):
    done = run_tests(lab, host, [])
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr


def test_the_doctor_shows_the_way_on_in_a_pod(lab):
    def examine(*options):
        done = lab.crun(lab.like_a_pod, ["hutch", "doctor", "--json", *options])
        return done.returncode, {check["name"]: check["ok"] for check in json.loads(done.stdout)["checks"]}

    code, works = examine()
    assert (code, works["sandbox"], works["landlock_isolation"]) == (1, False, True)
    code, works = examine("--isolation", "auto")
    assert (code, works["sandbox"], works["user_namespace"]) == (0, True, False)


def test_a_kernel_without_landlock_is_refused(lab):
    done = on(lab.guest("plain_v2"), AS_TESTER, ["hutch", "run", "--isolation", "landlock", "-c", "print(1)"])
    assert (done.returncode, done.stdout) == (125, "")
    assert "lsm=" in done.stderr
