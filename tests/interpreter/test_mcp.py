"""`hutch mcp`, through the official SDK's client."""

import asyncio
import base64
import importlib.metadata

import pytest
from mcp import Client, StdioServerParameters

from support import HUTCH, cli


def converse(talk, *flags):
    async def main():
        async with Client(StdioServerParameters(command=HUTCH, args=["mcp", *flags])) as client:

            async def call(tool, **arguments):
                return await client.call_tool(tool, arguments)

            await talk(call, {tool.name: tool for tool in (await client.list_tools()).tools})

    asyncio.run(main())


def text(answer):
    return answer.content[0].text


def test_code_files_pictures_and_reset():
    async def talk(call, tools):
        assert f"pandas {importlib.metadata.version('pandas')}" in tools["run_python"].description
        assert "Network: none" in tools["run_python"].description

        await call("put_file", path="in/a.json", content='{"n":  21}')
        await call("put_file", path="b.bin", content="AP\n8=", encoding="base64")
        await call("run_python", code="import json; n = json.load(open('in/a.json'))['n']")
        answer = await call("run_python", code="print(open('b.bin', 'rb').read()); n * 2")
        assert (answer.is_error, text(answer)) == (False, "status: ok\n[stdout]\nb'\\x00\\xff'\n[value]\n42")
        assert text(await call("list_files")) == "b.bin\nin/a.json"
        assert text(await call("get_file", path="/workspace/in/a.json")) == '{"n":  21}'
        assert (await call("get_file", path="b.bin")).content[0].resource.blob == "AP8="

        plot = "import matplotlib.pyplot as plt; plt.plot([1, 3]); plt.savefig('p.png'); plt.show()"
        account, image = (await call("run_python", code=plot)).content
        assert "p.png" in account.text
        assert image.mime_type == "image/png" and base64.b64decode(image.data).startswith(b"\x89PNG")
        assert (await call("get_file", path="p.png")).content[0].type == "image"
        fake = "display(type('Fake', (), {'_repr_png_': lambda _: b'text'})())"
        (account,) = (await call("run_python", code=fake)).content
        assert "1 images were left out" in account.text

        await call("reset")
        answer = await call("run_python", code="n")
        assert answer.is_error and "NameError" in text(answer)
        assert text(await call("list_files")) == "(no files)"

    converse(talk, "--site-packages", "--timeout", "2m")


def test_the_operator_sets_the_policy_and_mistakes_are_explained():
    async def talk(call, tools):
        for fact in ("timeout=1s", "memory=128m", "standard library only", "only: a.invalid"):
            assert fact in tools["run_python"].description
        arguments = {name for tool in tools.values() for name in tool.input_schema["properties"]}
        assert arguments == {"code", "path", "content", "encoding"}

        answer = await call("run_python", code="import time; kept = 1; time.sleep(20)", timeout=60)
        assert answer.is_error and "time limit" in text(answer)
        assert len(text(await call("run_python", code="print('x' * 9999 * kept)"))) <= 500

        for tool, arguments, cause in [
            ("get_file", {"path": "missing"}, "missing"),
            ("get_file", {"path": "../x"}, "leaves the workspace"),
            ("put_file", {"path": "a", "content": "?", "encoding": "base64"}, "base64"),
            ("run_python", {"code": "import os; os._exit(0)"}, "session has ended"),
        ]:
            answer = await call(tool, **arguments)
            assert answer.is_error and cause in text(answer)
        assert text(await call("run_python", code="'kept' in dir()")).endswith("False")

    converse(talk, "--timeout", "1", "--memory", "128m", "--max-chars", "500", "--allow-host", "a.invalid")


@pytest.mark.slow
def test_cancelling_a_call_interrupts_it_and_keeps_the_state():
    async def talk(call, _):
        await call("run_python", code="import time; kept = 7")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call("run_python", code="time.sleep(100); kept = 0"), 2)
        assert text(await call("run_python", code="kept")).endswith("7")

    converse(talk, "--timeout", "2m")


@pytest.mark.slow
def test_an_expired_session_is_replaced_and_the_model_is_told():
    async def talk(call, _):
        await call("run_python", code="1")
        await asyncio.sleep(4)
        answer = await call("run_python", code="1")
        assert answer.is_error and "idle_timeout" in text(answer)
        assert not (await call("run_python", code="1")).is_error

    converse(talk, "--idle-timeout", "2")


def test_a_bad_flag_fails_before_serving():
    done = cli("mcp", "--memory", "lots")
    assert (done.returncode, done.stdout) == (125, "") and "memory" in done.stderr
