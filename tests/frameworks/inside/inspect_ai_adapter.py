"""Whole evaluations, with a scripted model and Inspect's own tools."""

import pytest
import scripted
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

import hutch
from hutch.inspect_ai import HutchConfig, HutchSandboxEnvironment


def evaluate(*calls, sandbox="hutch", **sample):
    """Returns the log, and the answer to each call."""
    tools = use_tools(bash(), python(timeout=300), text_editor(), bash_session())
    task = Task([Sample("Go.", **sample)], solver=[tools, generate()], sandbox=sandbox)
    (log,) = eval(task, model=scripted.inspect_model(*calls), display="none")
    assert log.status == "success", log.error.traceback
    return log, [message for message in log.samples[0].messages if message.role == "tool"]


def shell(command):
    return "bash", {"command": command}


def program(code):
    return "python", {"code": code}


def test_each_of_inspects_tools():
    _, (listed, computed, created, typed) = evaluate(
        shell("cat given.txt made.txt; id -un"),
        program("print(6 * 7)"),
        ("text_editor", {"command": "create", "path": "/workspace/new.txt", "file_text": "edited\n"}),
        ("bash_session", {"action": "type_submit", "input": "cat new.txt"}),
        files={"given.txt": "given\n"},
        setup="echo made > made.txt",
    )
    assert (listed.text, computed.text, created.error) == ("given\nmade\nguest\n", "42\n", None)
    assert "edited" in typed.text


def test_the_model_is_told_of_each_limit_and_the_sample_goes_on():
    config = HutchConfig(memory="128m", timeout=5, output="64k")
    log, (slow, loud, large, wrong, last) = evaluate(
        shell("echo begun; sleep 60"),
        program("print('x' * 1_000_000)"),
        program("bytearray(300 << 20).center(400 << 20)"),
        shell("echo \0"),
        program("print('alive')"),
        sandbox=SandboxEnvironmentSpec("hutch", config),
    )
    assert (slow.error.type, slow.text) == ("timeout", "begun\n")
    assert loud.error.type == "limit" and "64 KiB" in loud.error.message
    assert "killed at the memory limit" in large.text
    assert "NUL" in wrong.error.message
    assert last.text == "alive\n"
    assert read_eval_log(log.location).eval.sandbox.config == config  # as `inspect eval-retry` reads it


def test_samples_share_nothing_and_leave_nothing():
    sessions, seen = [], []

    @solver
    def look():
        async def solve(state, generate):
            sessions.append(sandbox().as_type(HutchSandboxEnvironment).session)
            await sandbox().write_file(f"/tmp/{state.input_text}", "")
            seen.append((await sandbox().exec(["ls", "/tmp"])).stdout)
            return state

        return solve

    task = Task([Sample(name) for name in "abc"], solver=look(), sandbox="hutch")
    assert eval(task, model=scripted.inspect_model(), display="none")[0].status == "success"
    assert sorted(seen) == ["a\n", "b\n", "c\n"]
    assert len({session._supervisor for session in sessions}) == 1
    assert all(session._ended and session._supervisor.is_closed for session in sessions)


def test_a_file_gives_options_and_its_folders_are_relative_to_it(tmp_path):
    (tmp_path / "task/data").mkdir(parents=True)
    (tmp_path / "task/data/a").write_text("mounted\n")
    (tmp_path / "task/hutch.toml").write_text('env = { A = "set" }\nmounts = { data = "/data" }\n')
    _, (answer,) = evaluate(shell("cat /data/a; echo $A"), sandbox=("hutch", "task/hutch.toml"))
    assert answer.text == "mounted\nset\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("compose.yaml", "services: {}", "takes a .toml file"),
        ("hutch.toml", "memory =", "cannot read .*hutch.toml"),
        ("hutch.toml", "memroy = '1g'", "memroy"),
    ],
)
def test_a_wrong_configuration_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises((hutch.OptionError, AssertionError), match=message):
        evaluate(sandbox=("hutch", name))


def test_a_server(server):
    config = HutchConfig(url=server, env={"A": "remote"})
    _, (answer,) = evaluate(
        shell("cat a; echo $A"), sandbox=SandboxEnvironmentSpec("hutch", config), files={"a": "1\n"}
    )
    assert answer.text == "1\nremote\n"
