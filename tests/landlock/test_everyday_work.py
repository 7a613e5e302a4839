"""Libraries and programs that look for the usual folders and settings work under landlock isolation too."""

import pytest

import hutch
from egress.origins import serve
from support import cli
from support.templates import RECORD, warm_up

# The modules that a program took from its template, and those that it had to import again.
TALLY = f"\nstates = [each.state for each in {RECORD}.values()]; print(states.count(1) > 50, states.count(2))"
WARM_PROGRAMS = {
    "numpy": "import numpy; print(numpy.ones(3).sum())",
    "pandas": "import pandas; print(pandas.Series([1.0, 2.0]).sum())",
    "matplotlib.pyplot": """
import matplotlib.pyplot as plt, matplotlib, os
plt.plot([1]); plt.savefig("a.png")
print(3.0 * matplotlib.get_cachedir().startswith(os.environ["HOME"]))
""",
}
SPILLS_TO_A_TEMPORARY_FILE = """
import sqlite3
db = sqlite3.connect("")
db.execute("pragma cache_size = 1")
db.execute("create table t(a)")
db.executemany("insert into t values (?)", [("x" * 999,)] * 999)
"""
FETCH_WITH_ASYNCIO = """
import asyncio, httpx, sys
async def main():
    async with httpx.AsyncClient() as client:
        print((await client.post(sys.argv[1], content="hello")).text, end="")
asyncio.run(main())
"""
FETCH_WITH_CURL = "import subprocess, sys; subprocess.run(['curl', '-sS', '-d', 'hello', sys.argv[1]])"


@pytest.fixture(scope="module")
def science():
    with hutch.Sandbox(isolation="landlock", site_packages=True, memory="1g", timeout=300) as box:
        yield box


@pytest.mark.slow
@pytest.mark.parametrize("name", WARM_PROGRAMS)
def test_packages_are_warm(science, name):
    warm_up(science, name)
    result = science.run(WARM_PROGRAMS[name] + TALLY)
    assert (result.stdout, result.stderr) == ("3.0\nTrue 0\n", "")


@pytest.mark.slow
def test_joblib_starts_workers_and_shares_arrays(science):
    code = "import joblib, numpy\n"
    code += "print(*joblib.Parallel(2)(joblib.delayed(len)(numpy.ones(500_000)) for _ in 'ab'))"
    result = science.run(code)
    assert (result.stdout, result.stderr) == ("500000 500000\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("code", [FETCH_WITH_ASYNCIO, FETCH_WITH_CURL], ids=["asyncio", "curl"])
def test_clients_reach_an_allowed_host(code):
    with serve() as web:
        options = {"isolation": "landlock", "site_packages": True, "allow_hosts": [f"127.0.0.1:{web.port}"]}
        result = hutch.run(code, args=[f"http://127.0.0.1:{web.port}/echo"], timeout=120, **options)
    assert (result.stdout, result.stderr) == ("hello", "")


def test_a_setting_that_cannot_be_read_is_absent(decoys, decoy_file):
    """Both paths only start in /etc, and lead to decoys. Guests are shown the second."""
    (shown := decoys / "shown").touch(0o644)
    code = """
import os, sys
for path in sys.argv[1:]:
    print(os.path.exists(path), os.access(path, os.F_OK), os.system(f"/usr/bin/test -e {path}") == 0)
"""
    with hutch.Sandbox(isolation="landlock", mounts={shown: shown}) as box:
        result = box.run(code, args=[f"/etc/..{decoy_file}", f"/etc/..{shown}"])
    assert result.stdout.split() == ["False"] * 3 + ["True"] * 3, result.stderr


def test_a_native_library_that_kept_the_templates_tmpdir_uses_the_runs():
    with hutch.Sandbox(isolation="landlock", preload=["sqlite3"]) as box:
        result = box.run(SPILLS_TO_A_TEMPORARY_FILE)
    assert (result.status, result.stderr) == ("ok", "")


def test_the_callers_umask_does_not_close_the_sandboxs_folder():
    done = cli("run", "--isolation", "landlock", "-c", "print(1)", umask=0o777)
    assert (done.stdout, done.stderr) == ("1\n", "")
