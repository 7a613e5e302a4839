"""Templates start when programs want them, hold only the listed modules, and end when unused."""

import contextlib
import itertools
import os
import re
import signal
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import hutch
from support import host, wait_until
from support.processes import children, link_text, template
from support.templates import RECORD, held, hint, warm_up
from warm.twins import without_packages

MIB = 1 << 20


def cell_of(pid):
    """Its PID namespace, or under landlock isolation the limit that holds its tag. Empty if it has gone."""
    if host.has_namespaces():
        return link_text(f"/proc/{pid}/ns/pid")
    with contextlib.suppress(OSError):
        return "".join(re.findall("Max file locks.*", Path(f"/proc/{pid}/limits").read_text()))
    return ""


def warm_templates(box):
    """The warm templates: those children of the first template that are in no cell, like itself."""
    first = template(box._supervisor.pid)
    own = cell_of(first)
    assert own
    return [pid for pid in children(first) if cell_of(pid) == own]


@pytest.fixture
def with_numpy(tmp_path):
    """Opens a Sandbox whose NumPy is this source."""
    python = without_packages(sys.executable, tmp_path)
    package = Path(sysconfig.get_path("purelib", vars={"base": tmp_path}), "numpy")
    package.mkdir()

    def open_box(source, empty_packages=(), **options):
        for name in empty_packages:
            package.with_name(name).mkdir()
            (package.with_name(name) / "__init__.py").touch()
        (package / "__init__.py").write_text(source)
        return hutch.Sandbox(python=python, site_packages=True, **options)

    return open_box


def test_a_sandbox_that_only_prints_starts_none():
    with hutch.Sandbox(site_packages=True) as box:
        assert all(box.run("import os, sys; print(1 + 1)").ok for _ in range(20))
        assert warm_templates(box) == []
        warm_up(box, "json")
        assert len(warm_templates(box)) == 1
        assert held(box) == set()


def test_a_program_gets_the_smallest_that_serves_it():
    with hutch.Sandbox() as box:
        warm_up(box, "asyncio")
        wait_until(lambda: "asyncio" not in held(box, "json"))
        assert "json" in held(box, "json")


def test_imports_in_a_program_s_other_files_count():
    with hutch.Sandbox() as box:
        wait_until(lambda: "csv" in held(box, files={"helper.py": "import csv"}))


@pytest.mark.parametrize("options", [{"warm": False}, {"fresh": True}])
def test_they_can_be_turned_off(options):
    with hutch.Sandbox(**options) as box:
        assert all(held(box, "json") == set() for _ in range(20))


def test_one_that_goes_unused_ends_and_can_start_again():
    with hutch.Sandbox(idle_timeout=0.5) as box:
        warm_up(box, "json")
        wait_until(lambda: warm_templates(box) == [])
        warm_up(box, "json")


def test_one_outlasts_its_running_job():
    with hutch.Sandbox(idle_timeout=0.3) as box:
        warm_up(box, "json")
        result = box.run(f"import json, time\ntime.sleep(1)\nprint(bool({RECORD}))")
        assert (result.status, result.stdout) == ("ok", "True\n")


def test_runs_go_on_after_one_is_killed():
    with hutch.Sandbox() as box:
        warm_up(box, "json")
        (killed,) = warm_templates(box)
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{killed}").exists())

        def is_warm_again():
            try:
                return "json" in held(box, "json")
            except hutch.SandboxError:
                return False

        wait_until(is_warm_again)


def test_a_guest_cannot_add_to_a_template():
    with hutch.Sandbox() as box:
        before = warm_up(box, "json")
        for _ in range(10):
            box.run(hint("this", "json.tool", "mine", "xml.dom") + "import json, mine", files={"mine.py": ""})
        assert len(warm_templates(box)) == 1
        assert held(box, "json", "this", "json.tool", "mine") == before


def test_a_template_sees_nothing_of_the_job_that_wanted_it(with_numpy):
    with with_numpy("import os, sys\nseen = os.listdir(), dict(os.environ), sys.argv") as box:
        wait_until(
            lambda: "numpy" in held(box, "numpy", files={"secret": ""}, env={"A": "secret"}, args=["secret"])
        )
        assert "secret" not in box.run(f"{hint('numpy')}print({RECORD}['numpy'].module.seen)").stdout


def test_a_run_s_changes_to_a_warm_module_stay_in_that_run():
    with hutch.Sandbox() as box:
        warm_up(box, "json")
        code = "import json; print(hasattr(json, 'mark')); json.mark = 1"
        assert {box.run(code).stdout for _ in range(10)} == {"False\n"}


def test_no_run_waits_for_a_template(with_numpy):
    """This NumPy takes longer to import than the run's timeout, but only when a template imports it."""
    with with_numpy("import os, time\nif not os.listdir(): time.sleep(60)") as box:
        box.run("import numpy")
        wait_until(lambda: warm_templates(box))
        for _ in range(10):
            assert box.run(f"import numpy; print(bool({RECORD}))").stdout == "False\n"


@pytest.mark.parametrize(
    "fault",
    [
        "raise RuntimeError",
        "os._exit(0)",
        "os.abort()",
        "threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
    ],
)
def test_a_package_that_cannot_be_warm_is_imported_by_each_run(with_numpy, fault):
    with with_numpy(f"import os, threading, time\nif not os.listdir(): {fault}") as box:
        assert box.run("import numpy").ok
        warm_up(box, "asyncio")  # they start one at a time
        assert all(box.run("import numpy").ok for _ in range(10))
        assert "numpy" not in held(box, "numpy")


def test_a_run_with_little_memory_imports_packages_itself(with_numpy):
    with with_numpy("") as box:
        warm_up(box, "numpy")
        assert "numpy" not in held(box, "numpy", memory="64m")


def test_only_a_run_with_room_gets_a_spare_that_has_copied_its_template():
    with hutch.Sandbox() as box:
        if "cgroup" not in box.info.layers:
            pytest.skip("only a cgroup shows the pages that a spare has copied")
        warm_up(box, "asyncio")

        def peak(**limits):
            result = box.run("import asyncio, time; time.sleep(0.1)", **limits)
            assert result.ok
            return result.usage.peak_memory_bytes

        wait_until(lambda: peak() > 10 * MIB)
        assert max(peak(memory="8m") for _ in range(5)) < 8 * MIB
        for _ in range(5):
            assert peak(memory="128m", files={"a": bytes(118 * MIB)}, collect=[]) < 126 * MIB


@pytest.mark.slow
def test_templates_that_fail_hold_up_no_other_job(with_numpy):
    """Each union of groups fails by itself, while other threads' cells are being built."""
    others = ["asyncio", "PIL", "sympy", "pandas", "matplotlib", "scipy"]
    programs = [hint("numpy", *names) for size in range(4) for names in itertools.combinations(others, size)]
    with with_numpy("raise RuntimeError", others[1:], concurrency=4) as box, ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(box.run, program) for program in programs for _ in range(20)]
        unfinished = wait(runs, timeout=100).not_done
        box.close()
        assert not unfinished
        assert all(run.result().ok for run in runs)


@pytest.mark.slow
def test_under_gvisor_templates_move_no_run_s_memory_limit():
    forks = "import os, time\nheld = b'x' * (64 << 20)\nos.fork(), os.fork()\ntime.sleep(1)"
    hog = "import time; held = b'x' * (160 << 20); time.sleep(5)"
    with hutch.Sandbox(isolation="gvisor", site_packages=True) as box:
        for names in (["numpy"], ["pandas"], ["scipy"], ["pandas", "PIL"], ["pandas", "scipy"]):
            warm_up(box, *names)
        assert box.run(hog, memory="128m").status == "memory_limit"
        assert box.run(forks, memory="144m").ok
        assert box.run(f"import pandas, scipy.stats\n{hog.replace('160', '64')}", memory="128m").ok


def test_preloads_stay_visible_beside_warm_modules():
    with hutch.Sandbox(preload=["json", "random"]) as box:
        warm_up(box, "statistics")
        code = "import sys; print('json' in sys.modules, 'csv' in sys.modules)\nimport statistics, random\n"
        printed = [box.run(f"{code}print(random.random())").stdout.splitlines() for _ in range(5)]
        assert {each[0] for each in printed} == {"True False"}
        assert len({each[1] for each in printed}) == 5


@pytest.mark.parametrize(
    ("modules", "draw"),
    [
        ("random", "random.random()"),
        ("tempfile", "tempfile.mktemp()"),
        ("uuid", "uuid.uuid4()"),
        ("asyncio, ssl", "ssl.RAND_bytes(16)"),
        ("numpy", "numpy.random.rand()"),
        pytest.param("scipy.stats", "scipy.stats.norm.rvs()", marks=pytest.mark.slow),
        pytest.param("sympy", "sympy.core.random.random()", marks=pytest.mark.slow),
        pytest.param(
            "sklearn, multiprocessing",
            "bytes(multiprocessing.current_process().authkey)",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_warm_generators_differ_from_run_to_run(modules, draw):
    with hutch.Sandbox(site_packages=True) as box:
        warm_up(box, *modules.split(", "))
        results = [box.run(f"import {modules}\nprint({draw})") for _ in range(6)]
        assert all(result.ok for result in results)
        assert len({result.stdout for result in results}) == 6
