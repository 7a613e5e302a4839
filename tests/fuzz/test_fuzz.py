import subprocess

import pytest

from fuzz import run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built():
    run.build()


@pytest.mark.parametrize("name", run.TARGETS)
def test_a_brief_seeded_run_finds_nothing(built, name):
    done = subprocess.run(run.command(name, "-seed=1", "-runs=20000"), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:].decode(errors="replace")
    assert b"Done 20000 runs" in done.stderr
