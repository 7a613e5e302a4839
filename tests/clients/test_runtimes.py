"""What is particular to the blocking clients, or to the async ones."""

import asyncio
import dataclasses
import inspect
import os
import subprocess
import sys

import pytest

import hutch
from server.serving import ALICE, PATIENCE_S, SLEEPER


@pytest.fixture(params=["local", "remote"])
def async_box(request):
    if request.param == "local":
        return hutch.AsyncSandbox(concurrency=2, timeout=120)
    return hutch.connect_async(request.getfixturevalue("server").url, ALICE)


def within(box, work):
    async def main():
        async with box:
            return await asyncio.wait_for(work(), PATIENCE_S)

    return asyncio.run(main())


def parameters(cls):
    methods = inspect.getmembers(cls, inspect.isfunction)
    return {name: inspect.signature(each).parameters for name, each in methods if not name.startswith("_")}


@pytest.mark.parametrize(("plain", "twin"), [("Sandbox", "AsyncSandbox"), ("Session", "AsyncSession")])
def test_the_blocking_and_async_classes_have_the_same_methods(plain, twin):
    plain, twin = getattr(hutch, plain), getattr(hutch, twin)
    assert parameters(plain) == parameters(twin)
    assert [inspect.iscoroutinefunction(inspect.unwrap(each.run)) for each in (plain, twin)] == [False, True]


def test_a_local_run_imports_nothing_heavy():
    code = "import sys, hutch; hutch.run(''); from hutch import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hutch._core" in loaded and not loaded & {"httpx2", "elftools", "packaging"}
    loaded = subprocess.check_output(
        [sys.executable, "-c", code.replace("from hutch import *;", "")], text=True
    )
    assert "asyncio" not in loaded.split()


def test_the_blocking_clients_work_inside_an_event_loop(box, server):
    async def main():
        with hutch.connect(server.url, ALICE) as remote:
            return [each.run("print(one())", tools={"one": lambda: 1}).stdout for each in (box, remote)]

    assert asyncio.run(main()) == ["1\n", "1\n"]


def test_a_handler_s_stop_iteration_reaches_the_caller(box):
    with pytest.raises(StopIteration):
        box.run("print(1)", on_output=lambda *_: next(iter(())))


def test_many_tasks_hold_few_descriptors(async_box):
    async def work():
        before, most = len(os.listdir("/proc/self/fd")), 0
        runs = asyncio.gather(*(async_box.run(f"print({n})") for n in range(300)))
        while not runs.done():
            most = max(most, len(os.listdir("/proc/self/fd")) - before)
            await asyncio.sleep(0.01)
        return [int(result.stdout) for result in await runs], most < 150

    assert within(async_box, work) == (list(range(300)), True)


def test_cancelling_a_snippet_ends_its_session(async_box):
    async def work():
        session, started = await async_box.session(), asyncio.Event()
        snippet = asyncio.create_task(session.run(SLEEPER, on_output=lambda *_: started.set()))
        await started.wait()
        snippet.cancel()
        with pytest.raises(asyncio.CancelledError):
            await snippet
        with pytest.raises(hutch.SessionEndedError):
            await session.run("1")

    within(async_box, work)


def test_a_session_that_is_closed_as_it_starts_has_ended(async_box):
    async def work():
        session = async_box.session()
        snippet = asyncio.create_task(session.run("1"))
        await asyncio.sleep(0)
        await session.close()
        with pytest.raises(hutch.SessionEndedError):
            await snippet

    within(async_box, work)


def test_an_async_tool_cannot_use_its_own_session(async_box):
    async def work():
        async def again():
            return await session.list_files()

        async with async_box.session(tools={"again": again}) as session:
            return (await session.run("again()")).error.message, (await session.run("1")).value

    message, value = within(async_box, work)
    assert ("session that called it" in message, value) == (True, 1)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
def test_an_async_client_starts_at_first_use_and_outlives_its_loop(async_box):
    assert [asyncio.run(async_box.run(f"print({n})")).stdout for n in range(3)] == ["0\n", "1\n", "2\n"]
    asyncio.run(async_box.close())


TYPED = """
import hutch
from typing_extensions import assert_type

def plain(box: hutch.Sandbox) -> None:
    assert_type(hutch.connect("url"), hutch.Sandbox)
    assert_type(box.run(code="", timeout=1), hutch.Result)
    assert_type(box.call("", "f", [1], memory="1g"), hutch.Result)
    assert_type(box.session().read_file("a"), bytes)
    box.run("", timout=1)  # type: ignore[call-arg]
    box.run("", cpus="many")  # type: ignore[arg-type]
    box.session().write_file("a")  # type: ignore[call-arg]

async def awaited() -> None:
    async with hutch.connect_async("url") as box, box.session() as session:
        assert_type(box, hutch.AsyncSandbox)
        assert_type(await box.run("", timeout=1), hutch.Result)
        assert_type(await session.list_files(), list[str])
        await session.run("", memory="1g")  # type: ignore[call-arg]
"""


@pytest.mark.slow
def test_a_type_checker_sees_every_signature(tmp_path):
    """With --strict, an ignored error that does not occur is itself an error."""
    command = [sys.executable, "-m", "mypy", "--strict", "-c", TYPED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_result_has_every_field_that_its_constructor_sets(box):
    result = box.run("print(1)")
    assert list(vars(result).items()) == list(vars(dataclasses.replace(result)).items())
