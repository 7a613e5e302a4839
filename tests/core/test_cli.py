import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import HUTCH, cli
from support.processes import descendants


def test_it_stands_in_for_python(tmp_path):
    (tmp_path / "job.py").write_text("import sys; print(sys.argv, input()); sys.exit(3)")
    done = cli("run", "-e", "A=1", tmp_path / "job.py", "--json", "x", input="hi\n")
    assert (done.stdout, done.stderr, done.returncode) == ("['job.py', '--json', 'x'] hi\n", "", 3)
    assert cli("run", "-", "a", input="import sys; print(sys.argv[1:])").stdout == "['a']\n"
    assert cli("run", "-m", "json.tool", "--compact", input="[1, 2]").stdout == "[1,2]\n"


def test_input_and_output_stream_and_ctrl_c_is_the_program_s():
    code = "try:\n    while True: print(input().upper())\nexcept KeyboardInterrupt: print('bye')"
    with subprocess.Popen([HUTCH, "run", "-c", code], stdin=-1, stdout=-1, text=True, bufsize=1) as run:
        for word in ("a", "b"):
            run.stdin.write(f"{word}\n")
            assert run.stdout.readline() == f"{word.upper()}\n"
        run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("bye\n", 0)


def test_large_input_streams():
    assert (
        cli("run", "-c", "import sys; print(len(sys.stdin.read()))", input="x" * (5 << 20)).stdout
        == "5242880\n"
    )


@pytest.mark.parametrize(
    ("flag", "code", "exit_code"),
    [
        ("--timeout=0.2", "import time; time.sleep(9)", 124),
        ("--cpu-time=100ms", "import time\nwhile time.process_time() < 9: pass", 124),
        ("--memory=32m", "import time; k = [b'x' * 2**20 for _ in range(99)]; time.sleep(9)", 137),
        ("--output=10", "print('x' * 99)", 137),
    ],
)
def test_a_limit_adds_one_line_that_names_its_flag(flag, code, exit_code):
    done = cli("run", flag, "-c", code)
    assert (done.returncode, done.stderr.count("\n")) == (exit_code, 1)
    assert done.stderr.endswith(f"raise it with {flag.partition('=')[0]}\n")


def test_a_signal_is_128_plus_its_number():
    assert cli("run", "-c", "import os; os.abort()").returncode == 134


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["frobnicate"], "no command"),
        (["run"], "name a program"),
        (["run", "absent.py"], "cannot read absent.py"),
        (["run", "--cpu-time", "soon", "-c", ""], '--cpu-time: cannot read "soon"'),
        (["run", "--nope"], "no flag --nope"),
        (["run", "--timeout"], "needs a value"),
        (["run", "--file", "absent", "-c", ""], "cannot read absent"),
        (["batch"], "required"),
    ],
)
def test_its_own_errors_exit_125(arguments, cause):
    done = cli(*arguments)
    assert (done.returncode, done.stdout, cause in done.stderr) == (125, "", True)


def test_files_go_in_and_out_overwrites_nothing(tmp_path):
    for folder in ("in", "out", "decoy"):
        (tmp_path / folder).mkdir()
    (tmp_path / "in" / "a").write_text("hi")
    (tmp_path / "out" / "old").write_text("mine")
    (tmp_path / "out" / "link").symlink_to(tmp_path / "decoy")
    code = (
        "import os, shutil; os.mkdir('link')\nfor name in 'new', 'old', 'link/a': shutil.copy('in/a', name)"
    )
    done = cli("run", "--file", "in", "--out", "out", "-c", code, cwd=tmp_path)
    assert (done.returncode, "nor 1 more" in done.stderr) == (125, True)
    assert [(tmp_path / "out" / name).read_text() for name in ("new", "old")] == ["hi", "mine"]
    assert not list((tmp_path / "decoy").iterdir())


@pytest.mark.needs_namespaces
def test_explain_names_a_refused_call():
    code = "import os; os.chroot('.')"
    assert "--explain names it" in cli("run", "-c", code).stderr
    assert "refused the system call chroot" in cli("run", "--explain", "-c", code).stderr


def test_doctor_tries_every_layer_that_results_list(box):
    report = json.loads(cli("doctor", "--json").stdout)
    working = {check["name"] for check in report["checks"] if check["ok"]}
    assert report["ok"]
    assert working >= set(box.info.layers) - {"sampled_limits"}
    assert all(check["fix"] for check in report["checks"] if not check["ok"])
    assert cli("doctor", "--python", "/absent").returncode == 1


@pytest.mark.needs_namespaces
def test_the_program_runs_in_the_first_cell_that_is_made(box):
    if "cgroup" not in box.info.layers:
        pytest.skip("only its cgroup tells a cell's number")
    command = [HUTCH, "run", "-c", "print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        places = "".join(Path(f"/proc/{pid}/cgroup").read_text() for pid in descendants(running.pid))
        running.communicate(b"\n")
    assert set(re.findall(r"/hutch-sandbox-[^/]*/(\d+)\n", places)) == {"0"}


def test_the_caller_s_umask_does_not_reach_the_guest():
    code = "import os; print(oct(os.umask(0)), oct(os.stat('.').st_mode))"
    assert cli("run", "-c", code, umask=0o777).stdout == "0o22 0o40755\n"
