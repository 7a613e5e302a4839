"""`hutch mcp`, through the official SDK's client."""

import asyncio
import base64
import importlib.metadata
import os
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

import hutch
from support import HUTCH, ROOT, cli, host

OPTIONS = set(re.findall(r"^\[options\.(\w+)\]", (ROOT / "src/options/table.toml").read_text(), re.MULTILINE))


@pytest.fixture(scope="module", params=["sdk2", pytest.param("sdk1", marks=pytest.mark.slow)])
def sdk(request, tmp_path_factory):
    """The server's variables. Beside LangChain's adapters, the `mcp` extra installs version 1."""
    if request.param == "sdk2":
        return {}
    folder = tmp_path_factory.mktemp("sdk")
    (extra,) = (each.partition(";")[0] for each in importlib.metadata.requires("hutch") if each[:3] == "mcp")
    install = ["pip", "install", "--python", sys.executable, "--target", folder, "--compile-bytecode"]
    install += [extra, "langchain-mcp-adapters==0.3.2"]
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--system-certs", *install], check=True)
    assert list(folder.glob("mcp-1.*.dist-info"))
    return {"PYTHONPATH": str(folder)}


def converse(talk, *flags, sdk=None, env=None):
    async def main():
        variables = {**host.variables(), **(sdk or {}), **(env or {})}  # the client passes on few of its own
        async with Client(
            StdioServerParameters(command=HUTCH, args=["mcp", *flags], env=variables)
        ) as client:
            assert client.server_info.version == hutch.__version__
            assert (client.protocol_version < "2026") == bool(sdk)  # version 1 knows no later protocol

            async def call(tool, **arguments):
                return await client.call_tool(tool, arguments)

            await talk(call, {tool.name: tool for tool in (await client.list_tools()).tools})

    asyncio.run(main())


def text(answer):
    return answer.content[0].text


def test_code_files_pictures_and_reset(sdk):
    async def talk(call, tools):
        assert f"pandas {importlib.metadata.version('pandas')}" in tools["run_python"].description
        assert "Network: none" in tools["run_python"].description
        assert tools["get_file"].annotations.read_only_hint
        assert tools["run_python"].annotations.open_world_hint is False

        await call("put_file", path="in/a.json", content='{"n":  21}')
        await call("put_file", path="b.bin", content="AP\n8=", encoding="base64")
        await call("run_python", code="import json; n = json.load(open('in/a.json'))['n']")
        answer = await call("run_python", code="print(open('b.bin', 'rb').read()); n * 2")
        assert (answer.is_error, text(answer)) == (False, "status: ok\n[stdout]\nb'\\x00\\xff'\n[value]\n42")
        assert text(await call("list_files")) == "b.bin\nin/a.json"
        assert text(await call("get_file", path="/workspace/in/a.json")) == '{"n":  21}'
        printed = text(await call("run_python", code="import os; print(os.path.abspath('in/a.json'))"))
        assert text(await call("get_file", path=printed.splitlines()[-1])) == '{"n":  21}'
        assert ("folder is /workspace" in tools["run_python"].description) == ("\n/workspace/" in printed)
        resource = (await call("get_file", path="b.bin")).content[0].resource
        assert (resource.blob, resource.mime_type) == ("AP8=", "application/octet-stream")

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

    converse(talk, "--site-packages", "--timeout", "2m", sdk=sdk)


def test_the_operator_sets_the_policy_and_mistakes_are_explained(sdk):
    async def talk(call, tools):
        for fact in ("timeout=1s", "memory=128m", "standard library only", "only: a.invalid"):
            assert fact in tools["run_python"].description
        arguments = {name for tool in tools.values() for name in tool.input_schema["properties"]}
        # The one option among them can only be lowered; test_mcp_workspace.py checks that.
        assert arguments & OPTIONS == {"timeout"}

        answer = await call("run_python", code="import time; kept = 1; time.sleep(20)", timeout=60)
        assert answer.is_error and "time limit" in text(answer)
        assert len(text(await call("run_python", code="print('x' * 9999 * kept)"))) <= 500

        for tool, arguments, cause in [
            ("get_file", {"path": "missing"}, "missing"),
            ("get_file", {"path": "../x"}, "No such file"),
            ("put_file", {"path": "a", "content": "?", "encoding": "base64"}, "base64"),
            ("run_python", {"code": "import os; os._exit(0)"}, "rolled back" if is_undone else "has ended"),
        ]:
            answer = await call(tool, **arguments)
            assert answer.is_error and cause in text(answer)
        assert text(await call("run_python", code="'kept' in dir()")).endswith(str(is_undone))

    is_undone = host.has_namespaces()
    converse(
        talk, "--timeout", "1", "--memory", "128m", "--max-chars", "500", "--allow-host", "a.invalid", sdk=sdk
    )


@pytest.mark.slow
def test_cancelling_a_call_interrupts_it_and_keeps_the_state(sdk):
    async def talk(call, _):
        await call("run_python", code="import time; kept = 7")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call("run_python", code="time.sleep(100); kept = 0"), 2)
        assert text(await call("run_python", code="kept")).endswith("7")

    converse(talk, "--timeout", "2m", sdk=sdk)


@pytest.mark.slow
def test_an_expired_session_is_replaced_and_the_model_is_told():
    async def talk(call, _):
        await call("run_python", code="1")
        await asyncio.sleep(4)
        answer = await call("run_python", code="1")
        assert answer.is_error and "idle_timeout" in text(answer)
        assert not (await call("run_python", code="1")).is_error

    converse(talk, "--idle-timeout", "2")


def test_an_sdk_that_is_too_old_is_refused(tmp_path):
    (tmp_path / "mcp-1.18.0.dist-info").mkdir()
    (tmp_path / "mcp-1.18.0.dist-info/METADATA").write_text("Name: mcp\nVersion: 1.18.0\n")
    done = cli("mcp", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert done.returncode == 125 and "pip install 'mcp>=1.24" in done.stderr


def test_a_bad_flag_fails_before_serving():
    done = cli("mcp", "--memory", "lots")
    assert (done.returncode, done.stdout) == (125, "") and "memory" in done.stderr
