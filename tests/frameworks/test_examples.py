"""The examples of docs/clients.md that need no agent framework. inside/examples.py runs the others."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from frameworks.inside.page import EXAMPLES
from support import CACHE
from support.offline import run_offline

slow = pytest.mark.slow
PROGRAMS = Path(sys.executable).parent
KEY = "key-0123456789abcdef"


def python(code, home, **env):
    return run_offline(sys.executable, "-c", code, home=home, programs=PROGRAMS, env=env).stdout


def beside_the_server(heading, port, client, code, home):
    """Runs the example, which starts a server, and then a client that is given its variables."""
    script = f"""
set -a
{EXAMPLES[heading]}
server=$!
trap 'kill $server; wait $server' EXIT
until : < /dev/tcp/127.0.0.1/{port}; do kill -0 $server; sleep 0.05; done 2> /dev/null
"$@"
"""
    command = ["bash", "-ec", script, "bash", client, "-c", code]
    return run_offline(*command, home=home, programs=PROGRAMS, env={"HUTCH_API_KEY": KEY}).stdout


def test_every_example_is_run():
    there = ["deepagents", "Pydantic AI", "Inspect", "LangChain", "OpenAI Agents SDK"]
    assert set(EXAMPLES) == {*there, "smolagents", "MCP clients", "Ray", "verl", "Dify"}


@slow
def test_smolagents(tmp_path):
    model = """
import smolagents
class Model(smolagents.Model):
    def generate(self, messages, **_):
        code = "import getpass; final_answer(f'{getpass.getuser()} says {6 * 7}')"
        return smolagents.ChatMessage(role="assistant", content=f"<code>{code}</code>")
model = Model()
"""
    assert python(model + EXAMPLES["smolagents"], tmp_path).endswith("\nguest says 42\n")


@slow
def test_mcp(tmp_path):
    (server,) = json.loads(EXAMPLES["MCP clients"])["mcpServers"].values()
    client = f"""
import asyncio, mcp
async def main():
    async with mcp.Client(mcp.StdioServerParameters(**{server!r})) as client:
        print((await client.call_tool("run_python", {{"code": "6 * 7"}})).content[0].text)
asyncio.run(main())
"""
    assert python(client, tmp_path) == "status: ok\n[value]\n42\n"


@slow
@pytest.mark.alone
def test_ray(tmp_path):
    start = (
        "import ray; ray.init(num_cpus=1, object_store_memory=100 << 20, include_dashboard=False,"
        " _node_ip_address='127.0.0.1', log_to_driver=False)\n"
    )
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, since it holds sockets
        assert python(start + EXAMPLES["Ray"], tmp_path, RAY_TMPDIR=folder).split()[-2:] == ["42", "True"]


@slow
def test_verl(frameworks, tmp_path):
    """verl's own reward function scores a right program, a wrong one, and one that it calls by name."""
    import yaml

    client = f"""
import os, sys
sys.path.insert(0, "{frameworks}/verl/verl/utils/reward_score")
from sandbox_fusion import compute_score
cases = {{"inputs": ["7", "2"], "outputs": ["42", "12"]}}
for code, name in [("print(6 * int(input()))", None), ("print(42)", None), ("f = lambda n: 6 * n", "f")]:
    answer, tests = f"```python\\n{{code}}```", dict(cases, fn_name=name)
    print(compute_score(os.environ["SANDBOX_URL"], None, 1024, answer, tests)[0])
"""
    assert beside_the_server("verl", 8080, frameworks / "bin/python", client, tmp_path) == "1.0\n0.5\n1.0\n"
    settings = (frameworks / "verl/verl/trainer/config/reward/reward.yaml").read_text()
    assert "url" in yaml.safe_load(settings)["sandbox_fusion"]


@slow
def test_dify(tmp_path):
    client = """
from graphon.dsl import SandboxCodeExecutor
from graphon.nodes.code.entities import CodeLanguage
code = "def main(a): return {'n': 6 * a}"
print(SandboxCodeExecutor().execute(language=CodeLanguage.PYTHON3, code=code, inputs={"a": 7}))
"""
    assert beside_the_server("Dify", 8194, CACHE / "graphon/bin/python", client, tmp_path) == "{'n': 42}\n"
