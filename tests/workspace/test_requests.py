"""Requests that are refused, and what is the same under every tier."""

import pytest

import hutch
from support.tiers.wasm import WASM


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ([], {}, "give one command"),
        ([""], {}, "give one command"),
        (3, {}, "give text for the shell"),
        ("a\0b", {}, "NUL"),
        ("x" * 200_000, {}, "120 KiB"),
        ("true", {"timeout": "soon"}, "timeout"),
        ("true", {"env": {"": "x"}}, "env"),
        ("true", {"shell": True}, 'no option called "shell"'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_command_is_explained(box, command, options, cause):
    with box.session() as session:
        for runner in box, session:
            with pytest.raises(hutch.OptionError, match=cause):
                runner.exec(command, **options)
        assert session.run("1").ok


def test_bad_values_are_explained(box):
    with box.session() as session:
        for cause, call in [
            ("set on the session", lambda: session.exec("true", memory="1g")),
            ("no option", lambda: session.start("true", timeout=1)),
            ("offset", lambda: session.read_file("a", offset=-1)),
            ("signal", lambda: session.start("true").kill(999)),
            ("port", lambda: session.forward(0).__enter__()),
        ]:
            with pytest.raises(hutch.OptionError, match=cause):
                call()


def test_too_few_processes_are_explained_and_plain_files_still_work(box):
    with box.session(processes=1) as session:
        with pytest.raises(hutch.OptionError, match="raise processes"):
            session.exec("true")
        session.write_file("a", "fine")
        assert session.run("open('a').read()").value == "fine"


def test_a_tool_cannot_run_a_command_in_its_own_session(box):
    with box.session(tools={"shell": lambda: session.exec("true").status}) as session:
        assert "cannot use the session" in session.run("shell()").error.message


def test_a_background_process_runs_while_a_tool_does(box):
    with box.session() as other, box.session(tools={"ask": lambda: other.exec("echo hi").stdout}) as session:
        process = session.start("sleep 60")
        assert (session.run("ask()").value, process.poll()) == ("hi\n", None)


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_wasm_refuses_commands_and_keeps_its_files():
    WASM.prepare()
    with WASM.open() as box, box.session() as session:
        for call in box.exec, session.exec, session.start, session.stat:
            with pytest.raises(hutch.OptionError, match="wasm isolation has no processes"):
                call("true")
        session.write_file("/workspace/a", "fine")
        assert session.read_file("a", offset=1) == b"ine"


def test_a_session_that_passes_a_total_keeps_no_files():
    """They would no longer count towards the totals."""
    with hutch.Sandbox(total_processes=4) as box, box.session(files={"a": ""}) as session:
        assert session.list_files() == ["a"]
        result = session.exec("for i in 1 2 3 4 5 6; do sleep 20 & done; wait")
        assert (result.limits_hit, result.session_ended) == (["total_processes"], True)
        with pytest.raises(hutch.SessionEndedError):
            session.list_files()
