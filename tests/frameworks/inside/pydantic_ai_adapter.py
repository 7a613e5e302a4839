"""What Pydantic AI's suite leaves out."""

import asyncio

import pytest
import scripted
from pydantic_ai import Agent, RunContext
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

import hutch
from hutch.pydantic_ai import HutchWorkspace


@pytest.fixture
async def box():
    async with hutch.AsyncSandbox(timeout="5m") as box:
        yield box


async def shell(ctx: RunContext, command: str) -> str:
    return (await ctx.workspace.run(command, shell=True)).stdout


def counting():
    return scripted.pydantic_model(("shell", {"command": "echo >> count; wc -l < count"}))


async def test_each_conversation_keeps_its_own_session(box):
    workspaces = HutchWorkspace(box, files={"count": "\n"})
    agent = Agent(tools=[shell], capabilities=[workspaces])
    first, other = [await agent.run("Go.", model=counting()) for _ in range(2)]
    again = await agent.run("Go on.", model=counting(), message_history=first.all_messages())
    assert [each.output for each in (first, other, again)] == ["2\n", "2\n", "3\n"]
    assert await workspaces.session(first.workspace.ref).read_file("count") == b"\n\n\n"

    await workspaces.destroy(first.workspace.ref)
    with pytest.raises(WorkspaceUnavailableError):
        await agent.run("Go on.", model=counting(), message_history=again.all_messages())


def test_run_sync():
    box = hutch.AsyncSandbox()
    agent = Agent(tools=[shell], capabilities=[HutchWorkspace(box)])
    first = agent.run_sync("Go.", model=counting())
    assert agent.run_sync("Go on.", model=counting(), message_history=first.all_messages()).output == "2\n"
    asyncio.run(box.close())


async def test_a_ref_reaches_only_the_sessions_of_its_own_maker(box):
    own, other = HutchWorkspace(box), HutchWorkspace(box)
    await (backend := own.backend()).working_dir()
    assert await own.backend(backend.ref).working_dir() == "/workspace"
    with pytest.raises(WorkspaceUnavailableError):
        await other.backend(backend.ref).working_dir()
    assert own.get_workspace(None, ref=WorkspaceRef(provider="local", id=backend.ref.id)) is None


async def test_limits(box):
    workspace = Workspace(HutchWorkspace(box, memory="128m", disk="1m", output="1k").backend())
    with pytest.raises(WorkspaceTimeoutError, match="time limit"):
        await workspace.run(["sleep", "60"], timeout=0.1)
    with pytest.raises(WorkspaceOutputLimitError) as raised:
        await workspace.run(["seq", "100000"])
    assert (raised.value.limit, raised.value.stdout[:4]) == (1024, "1\n2\n")
    large = await workspace.run(["python", "-c", "bytearray(300 << 20).center(400 << 20)"])
    assert large.exit_code == 137 and "memory limit" in large.stderr
    with pytest.raises(OSError, match="disk"):
        await workspace.write_bytes("large", bytes(2 << 20))


async def test_a_link_to_the_working_folder_is_removed_itself(box):
    workspace = Workspace(HutchWorkspace(box, files={"kept": ""}).backend())
    await workspace.run("ln -s / root; ln -s absent dangling", shell=True)
    assert not await workspace.exists("dangling")
    with pytest.raises(ValueError, match="working folder"):
        await workspace.remove("root/workspace")
    for name in ("root", "dangling"):
        await workspace.remove(name)
    assert [entry.name for entry in await workspace.list_dir(".")] == ["kept"]


async def test_sessions_that_expire_give_back_their_connections():
    async with hutch.AsyncSandbox(idle_timeout=3) as box:
        workspaces = HutchWorkspace(box)
        busy, idle = workspaces.backend(), workspaces.backend()
        await busy.run("sleep 100 &", shell=True)
        await idle.working_dir()
        socket = workspaces.session(idle.ref)._conversation._channel.socket
        while socket.fileno() >= 0:
            await asyncio.sleep(0.5)
            await workspaces.backend().working_dir()
        assert await busy.working_dir() == "/workspace"


def test_the_wrong_kind_of_sandbox_is_named():
    with hutch.Sandbox() as box, pytest.raises(hutch.OptionError, match=r"needs a hutch\.AsyncSandbox"):
        HutchWorkspace(box)
