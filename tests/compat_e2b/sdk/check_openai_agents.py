"""The OpenAI Agents SDK's E2B sandbox, driven by that SDK's own scripted model."""

import asyncio
import io
from pathlib import Path

import pytest
from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from common import examples
from openai.types.responses import ResponseCustomToolCall

PATCH = "*** Begin Patch\n*** Update File: add.py\n@@\n-print(2 - 3)\n+print(2 + 3)\n*** End Patch"
LONG = {"yield_time_ms": 30_000}


def last_output(call):
    return str(call.input[-1]["output"])


@pytest.mark.parametrize("kind", ["e2b", "e2b_code_interpreter"])
def test_an_agent_edits_and_runs_a_program(kind):
    model = ScriptedModel(
        [
            [function_call("exec_command", {"cmd": "python add.py", **LONG}, call_id="1")],
            [ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=PATCH, call_id="p")],
            [function_call("exec_command", {"cmd": "python add.py", **LONG}, call_id="2")],
            [assistant_message("mended")],
        ]
    )
    agent = SandboxAgent(
        name="coder",
        model=model,
        default_manifest=Manifest(entries={"add.py": File(content=b"print(2 - 3)\n")}),
    )
    sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions(sandbox_type=kind))
    result = asyncio.run(Runner.run(agent, "Mend add.py", run_config=RunConfig(sandbox=sandbox)))
    before, _, after = map(last_output, model.calls[1:])
    assert (result.final_output, before.split()[-1], after.split()[-1]) == ("mended", "-1", "5")


def test_the_example_in_the_docs(capsys):
    command = function_call("exec_command", {"cmd": "echo $((6 * 7))", **LONG}, call_id="1")
    answer = ModelStep.respond(lambda call: [assistant_message(last_output(call).split()[-1])])
    exec(examples("clients.md")[1], {"model": ScriptedModel([[command], answer])})
    assert capsys.readouterr().out == "42\n"


def test_a_terminal():
    async def check():
        options = E2BSandboxClientOptions(sandbox_type="e2b")
        async with await E2BSandboxClient().create(options=options) as session:
            update = await session.pty_exec_start("read name; echo hello $name", tty=True, yield_time_s=0.25)
            seen, keys = b"", "Ada\n"
            for _ in range(240):
                more = await session.pty_write_stdin(
                    session_id=update.process_id, chars=keys, yield_time_s=0.25
                )
                seen, keys = seen + more.output, "\n"
                if b"hello Ada" in seen:
                    break
            assert b"hello Ada" in seen

    asyncio.run(check())


@pytest.mark.parametrize("persistence", ["tar", "snapshot"])
def test_a_workspace_is_saved_and_a_paused_sandbox_resumed(persistence):
    async def check():
        client = E2BSandboxClient()
        options = E2BSandboxClientOptions(
            sandbox_type="e2b", pause_on_exit=True, workspace_persistence=persistence
        )
        async with await client.create(options=options) as first:
            await first.write(Path("note"), io.BytesIO(b"kept"))
            saved = await first.persist_workspace()
        async with await client.resume(first.state) as resumed:
            assert resumed.state.sandbox_id == first.state.sandbox_id
            assert (await resumed.read(Path("note"))).read() == b"kept"
        async with await client.create(options=options) as other:
            await other.hydrate_workspace(saved)
            assert (await other.exec("cat note")).stdout == b"kept"

    asyncio.run(check())
