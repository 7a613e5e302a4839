"""Uses all of `connect` and `connect_async`, on any system. Usage: client_job.py URL KEY CLOSED_PORT"""

import asyncio
import pathlib
import sys
import threading

import hutch

SLEEPER = "import time; print('started', flush=True); time.sleep(100)"
url, key, closed_port = sys.argv[1:]


def error_of(function, *arguments):
    try:
        function(*arguments)
    except hutch.HutchError as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError(f"{function} raised nothing")


def started_sleeper(box):
    started = threading.Event()
    job = box.submit(SLEEPER, on_output=lambda *_: started.set())
    assert started.wait(60)
    return job


def use_blocking():
    with hutch.connect(url, key) as box:
        assert box.run("print(input())", stdin="\u00e9\u4e16\n").stdout == "\u00e9\u4e16\n"
        assert box.call("def add(a, b): return a + b", "add", [b"4", b"2"]).value == b"42"
        assert [result.stdout for result in box.map({"code": f"print({n})"} for n in (1, 2))] == [
            "1\n",
            "2\n",
        ]
        assert box.run("import os; os.abort()").signal == 6
        path = pathlib.PureWindowsPath("data\\a.txt")
        read = "import sys; print(open(sys.argv[1]).read(), sys.argv[1])"
        assert box.run(read, files={path: "x"}, args=[path]).stdout == "x data/a.txt\n"
        with box.session(tools={"double": lambda n: 2 * n}) as session:
            session.write_file(path, b"\r\n\x1a\0")
            assert (session.list_files(), session.read_file(path)) == (["data/a.txt"], b"\r\n\x1a\0")
            assert session.run("double(21)").value == 42
        job = started_sleeper(box)
        job.cancel()
        assert job.result(60).status == "cancelled"
        job = started_sleeper(box)
    assert error_of(job.result, 60).startswith("SandboxError")


async def use_async():
    async with hutch.connect_async(url, key) as box:
        results = await asyncio.gather(*(box.run(f"print({n})") for n in range(3)))
        assert [result.stdout for result in results] == ["0\n", "1\n", "2\n"]
        async with box.session(tools={"double": lambda n: 2 * n}) as session:
            assert (await session.run("double(21)")).value == 42
        started = asyncio.Event()
        task = box.submit(SLEEPER, on_output=lambda *_: started.set())
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        assert (await box.run("print(1)")).stdout == "1\n"


async def connect_to_nothing():
    await hutch.connect_async(f"http://127.0.0.1:{closed_port}", key)


use_blocking()
asyncio.run(use_async())
for refusal in (
    error_of(hutch.connect, f"http://127.0.0.1:{closed_port}", key),
    error_of(asyncio.run, connect_to_nothing()),
):
    assert "refused" in refusal, refusal
explanations = {error_of(hutch.Sandbox), error_of(hutch.AsyncSandbox), error_of(hutch.run, "1")}
print(*explanations, sep="\n\n")
