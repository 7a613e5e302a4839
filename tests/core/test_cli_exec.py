"""`hutch exec`."""

import json
import signal
import subprocess

import pytest

from support import HUTCH, cli


def test_arguments_reach_the_program_unchanged_and_text_goes_to_the_shell():
    assert cli("exec", "--", "printf", "%s|", "a b", "--json", "$HOME").stdout == "a b|--json|$HOME|"
    done = cli("exec", "-e", "A=1", "-c", "cat; echo $A >&2; exit 3", input="hi")
    assert (done.stdout, done.stderr, done.returncode) == ("hi", "1\n", 3)


def test_files_go_in_and_out(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/a").write_text("1")
    flags = ["--file", tmp_path / "project", "--cwd", "project", "--out", tmp_path / "out", "--json"]
    result = json.loads(cli("exec", *flags, "--", "cp", "a", "b").stdout)
    assert (result["files"], (tmp_path / "out/project/b").read_text()) == ({"project/b": "MQ=="}, "1")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["--timeout=0.2", "--", "sleep", "9"], 124, "--timeout"),
        (["--", "no-such-program"], 127, "not found"),
        (["--cwd=absent", "--", "true"], 126, "absent"),
        ([], 125, "one command"),
        (["-c", "true", "more"], 125, "one command"),
    ],
)
def test_exit_codes(arguments, exit_code, cause):
    done = cli("exec", *arguments)
    assert done.returncode == exit_code and cause in done.stderr


@pytest.mark.parametrize("command", [["--", "cat"], ["-c", "cat; echo survived"]])
def test_input_and_output_stream_and_ctrl_c_is_the_command_s(command):
    with subprocess.Popen([HUTCH, "exec", *command], stdin=-1, stdout=-1, text=True, bufsize=1) as run:
        run.stdin.write("a\n")
        assert run.stdout.readline() == "a\n"
        run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("", 128 + signal.SIGINT)


def test_the_help_the_man_page_and_completions_have_it():
    for arguments in (["exec", "--help"], *(["generate", kind] for kind in ("man", "bash", "fish"))):
        text = cli(*arguments).stdout
        assert "exec" in text and "cwd" in text
