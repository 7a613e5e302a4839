"""Each layer and limit, once, on every host. `make hosts` runs the whole containment suite on them."""

import json
import re

import pytest

from .catalog import HOSTS

pytestmark = pytest.mark.slow
MIB = 2**20


@pytest.fixture(scope="module", params=HOSTS)
def host(request):
    return HOSTS[request.param]


@pytest.fixture(scope="module")
def results(lab, host):
    done = host.run(lab, ["python", "tests/hosts/sampler.py"])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_an_ordinary_program_runs(results):
    ordinary = results["ordinary"]
    assert (ordinary["status"], ordinary["stdout"], ordinary["files"]) == ("ok", "42\n", ["made"]), ordinary


def test_files_that_the_guest_closed_still_come_back(results):
    assert results["closed"]["files"] == ["d/a"]


def test_the_layers_are_those_the_host_can_give(host, results):
    layers = results["ordinary"]["layers"]
    assert "seccomp" in layers
    assert host.cgroup in (None, "cgroup" in layers)
    assert host.landlock in (None, "landlock" in layers)


def test_the_guest_has_no_privileges(results):
    status = dict(re.findall(r"(\w+):\s*(\S+)", results["status"]["stdout"]))
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")


def test_host_files_and_listeners_are_out_of_reach(results):
    assert results["decoys"] == {"outside": "reached\nreached\n", "inside": "refused\nrefused\n"}


def test_memory_is_bounded(results):
    assert results["memory_within"]["status"] == "ok"
    assert results["memory_over"]["status"] == "memory_limit"
    assert results["memory_over"]["peak_memory_bytes"] > 48 * MIB


def test_processes_are_bounded(results):
    assert 4 <= int(results["forks"]["stdout"]) < 8


def test_time_is_bounded(results):
    assert results["timeout"]["status"] == "timeout"
    assert results["cpu_time"]["status"] == "cpu_limit"
    assert results["cpu_time"]["cpu_ms"] >= 300


def test_the_cpu_share_is_bounded(results):
    share = results["cpu_share"]
    assert share["status"] == "ok"
    assert share["wall_ms"] > 2 * share["cpu_ms"]


def test_disk_is_bounded(results):
    assert "No space left" in results["disk"]["stderr"]
    assert "disk" in results["disk"]["limits_hit"]


@pytest.mark.parametrize("name", ["user-no-cgroup", "crun-user", "v1-delegated", "systemd-login"])
def test_checkpoints(lab, name):
    done = HOSTS[name].run(lab, ["python", "tests/checkpoints/main_job.py"])
    assert done.stdout == "memory_limit True 1\n", done.stderr
