"""`make run` and `make test` on a host like default Docker. See tests/faults/restricted_host.c."""

import os
import re
import subprocess
import sys

import pytest

from support import HUTCH, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.alone]  # the quick tests expect the machine to themselves

# Each way of using hutch has some of its quick tests here.
SOME_QUICK_TESTS = [
    "tests/batch",
    "tests/clients/test_every_client.py",
    "tests/core/test_api.py",
    "tests/core/test_cli.py",
    "tests/egress/test_network.py",
    "tests/image/test_image_store.py",
    "tests/interpreter",
    "tests/server/test_server_runs.py",
    "tests/server/test_server_sessions.py",
    "tests/warm/test_every_way_in.py",
    "tests/warm/test_like_cold_imports.py",
]


@pytest.fixture(scope="module")
def wrapper(tmp_path_factory):
    wrapper = tmp_path_factory.mktemp("host") / "restricted_host"
    source = ROOT / "tests/faults/restricted_host.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", source, "-o", wrapper, "-lseccomp"], check=True)
    return wrapper


@pytest.fixture(scope="module")
def python_there(wrapper):
    def run(*arguments):
        env = {k: v for k, v in os.environ.items() if k != "HUTCH_ISOLATION" and not k.startswith("PYTEST_")}
        command = [wrapper, sys.executable, *arguments]
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr
        return done.stdout.splitlines()

    return run


def test_the_tour_says_which_isolation_it_used(python_there):
    shown = python_there("examples/tour.py")
    statuses = [re.split(r"  +", line)[1] for line in shown[:7]]
    assert statuses == ["ok", "error", "error", "timeout", "memory_limit", "error", "output_limit"]
    assert "under landlock isolation" in shown[8]


def test_quick_tests_pass_and_say_which_isolation_they_used(python_there, tmp_path):
    shown = python_there(
        "-m", "pytest", "-q", "-m", "not slow", f"--basetemp={tmp_path}/t", *SOME_QUICK_TESTS
    )
    assert shown[0] == shown[-2]
    assert shown[0].startswith("isolation: landlock, because container isolation does not start here")
    passed, failed, skipped = map(int, re.findall(r"\d+", shown[-1]))
    assert passed > 550 and failed == 0 and skipped < 25


def test_the_server_logs_that_it_fell_back(wrapper, tmp_path):
    from server.serving import Server  # the other hosts collect this file, and lack the packages it needs

    (program := tmp_path / "hutch").write_text(f'#!/bin/sh\nexec {wrapper} {HUTCH} "$@"\n')
    program.chmod(0o755)
    with Server(tmp_path, "--isolation=auto", program=program) as server:
        assert "container isolation does not start here" in server.logged("notice")[0]["message"]
