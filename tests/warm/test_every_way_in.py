"""Warm imports serve every kind of job, on every isolation and interpreter that has templates."""

import time

import pytest

import hutch
from core.test_interpreters import CONDA, INSTALLED
from interpreter.test_mcp import converse, text
from server.serving import Server
from support import cli, wait_until
from support.templates import RECORD, warm_up
from support.wheels import conda_python
from warm.test_import_orders import check_order, check_shadows
from warm.test_like_cold_imports import PROGRAMS
from warm.twins import Twins, without_packages

WAS_HANDED_OVER = f"getattr({RECORD}.get('csv'), 'state', 0) == 1"
PROGRAM = f"import csv\nprint({WAS_HANDED_OVER})"


def test_each_isolation(tier):
    with tier.open() as box:
        if tier.name in ("fresh", "wasm"):
            assert box.run(PROGRAM).stdout == "False\n"
            return
        warm_up(box, "csv", seconds=60 * tier.patience)
        assert box.run(PROGRAM).stdout == "True\n"
        assert (
            box.run(
                "import csv, math\nprint(math.mine)", files={"re.py": "import math; math.mine = 1"}
            ).stdout
            == "1\n"
        )
        assert len({box.run("import random; print(random.random())").stdout for _ in range(4)}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"isolation": "gvisor"}, {"cgroup_parent": "none"}], ids=["gvisor", "sampled"]
)
def test_packages_without_a_cgroup(options):
    code = f"import numpy\nprint(numpy.arange(4).sum(), {RECORD}['numpy'].state)"
    with hutch.Sandbox(site_packages=True, **options) as box:
        warm_up(box, "numpy")
        assert box.run(code).stdout == "6 1\n"
        assert box.run(f"import time; time.sleep = print\n{code}").stdout == "6 2\n"


def test_calls(box):
    wait_until(lambda: box.call(f"import csv\ndef f(): return {WAS_HANDED_OVER}", "f").value)


def test_a_session_starts_with_what_earlier_ones_imported():
    def is_warm():
        with box.session() as session:
            assert session.run("import sys; 'csv' in sys.modules").value is False
            return session.run(f"import csv; {WAS_HANDED_OVER}").value

    with hutch.Sandbox() as box:
        wait_until(is_warm)


def test_batches():
    with hutch.Sandbox() as box:
        assert any(result.stdout == "True\n" for result in box.map([{"code": PROGRAM}] * 2000))


@pytest.mark.parametrize(("flags", "is_warm"), [([], True), (["--no-warm"], False)])
def test_the_batch_command(flags, is_warm):
    task = f'{{"code": "import csv, time; time.sleep(0.03); print({WAS_HANDED_OVER})"}}\n'
    assert ("True" in cli("batch", "-", "-j1", *flags, input=task * 60).stdout) == is_warm


def test_the_server(tmp_path):
    with Server(tmp_path) as server:
        wait_until(lambda: server.run(PROGRAM)["stdout"] == "True\n")


@pytest.mark.slow
def test_mcp_needs_no_import_to_warm_its_session():
    async def talk(call, _):
        deadline = time.monotonic() + 120
        while "True" not in text(await call("run_python", code=f"'pandas' in {RECORD}")):
            assert time.monotonic() < deadline
            await call("reset")

    converse(talk, "--site-packages")


def check_interpreter(python, folder):
    with hutch.Sandbox(python=python) as box:
        twins = Twins(box, without_packages(python, folder), "asyncio")
        for case in PROGRAMS["handed-over"].values():
            twins.compare(**case)
            assert (twins.handed_over > 0, twins.refused) == (True, 0), case
        for case in PROGRAMS["imported-for-real"].values():
            twins.compare(**case)
        for seed in range(15):
            check_order(twins, seed)
            check_shadows(twins, seed)


@pytest.mark.slow
@pytest.mark.parametrize("python", INSTALLED)
def test_installed_interpreters(python, tmp_path):
    check_interpreter(python, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("package", CONDA)
def test_conda_interpreters(package, tmp_path):
    check_interpreter(conda_python(package), tmp_path)
