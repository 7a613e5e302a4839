"""The tools that split the tests into stages lose no test and no failure."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, schedule

SAMPLE = """
import pytest

def test_quick(): pass

@pytest.mark.slow
@pytest.mark.parametrize("outcome", [lambda: None, pytest.fail, pytest.skip])
def test_slow(outcome): outcome()

@pytest.mark.slow
@pytest.mark.alone
def test_alone(): pass
"""


def side_by_side(*commands, **keywords):
    script = ROOT / "scripts/side-by-side"
    return subprocess.run([script, *commands], capture_output=True, text=True, check=False, **keywords)


def test_commands_run_at_the_same_time(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    done = side_by_side("timeout 60 cat pipe", "timeout 60 sh -c 'echo $((6 * 7)) >pipe'", cwd=tmp_path)
    assert (done.returncode, "42" in done.stdout.splitlines()) == (0, True)


def test_one_failed_command_fails_them_all_and_is_shown_last():
    done = side_by_side("echo broken >&2; exit 3", "echo fine")
    output = [line for line in done.stdout.splitlines() if not line.startswith("---")]
    assert (done.returncode, output) == (1, ["fine", "broken"])


@pytest.mark.parametrize("path", schedule.ALONE)
def test_the_tests_listed_as_running_alone_exist(path):
    """A renamed test would otherwise start to run beside others, and fail only now and then."""
    files = [ROOT / path, *(ROOT / path).parent.glob("*.toml")]
    text = "".join(file.read_text() for file in files)
    assert [part for part in schedule.ALONE[path] if part not in text] == []


@pytest.mark.slow
def test_the_closing_line_counts_every_stage_and_a_slow_skip_fails(tmp_path):
    shutil.copytree(ROOT / "tests/support", tmp_path / "tests/support")
    for name in ("Makefile", "pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "tests/test_sample.py").write_text(SAMPLE)
    (tmp_path / "build").mkdir()
    no_set_up = [
        "--assume-old=setup-test",
        "--assume-old=setup-all",
        f"BIN={os.path.dirname(sys.executable)}",
    ]
    command = ["make", "--no-print-directory", *no_set_up, "test-all"]

    def closing_line(*flags):
        done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout.splitlines()[-1]

    assert closing_line() == (2, "2 passed, 2 failed, 0 skipped")
    assert closing_line("--ignore-errors") == (0, "3 passed, 2 failed, 0 skipped")
