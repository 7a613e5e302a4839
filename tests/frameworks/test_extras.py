"""Each extra installs beside the newest release of the framework that it is meant for."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

from support.offline import run_offline

# For frameworks that take long to import. test_frameworks.py runs their adapters.
FINDS = "from importlib.util import find_spec; assert find_spec({0!r}) and find_spec('hutch.{0}')"
# The extra, what else is installed, and a program that must then work.
CASES = {
    "deepagents": ("deepagents", [], FINDS.format("deepagents")),
    "inspect": ("inspect_ai", [], FINDS.format("inspect_ai")),
    "pydantic-ai": ("pydantic_ai", [], "import hutch.pydantic_ai"),
    "langchain": ("mcp", ["langchain", "langchain-mcp-adapters"], "import hutch._mcp.server"),
    "openai-agents": (
        "mcp",
        ["openai-agents"],
        # The frameworks' environment runs this example on version 1 of the MCP SDK.
        "import examples, mcp.server.mcpserver; examples.test_example('OpenAI Agents SDK')",
    ),
    "ray": ("ray", [], "import hutch.ray"),
    "smolagents": ("smolagents", [], "import hutch.smolagents"),
}


def test_no_extra_is_left_out():
    extras = importlib.metadata.metadata("hutch").get_all("Provides-Extra")
    assert {name.replace("-", "_") for name in extras} == {extra for extra, _, _ in CASES.values()}


@pytest.mark.slow
@pytest.mark.parametrize(("extra", "beside", "program"), CASES.values(), ids=CASES)
def test_an_extra_installs_and_works(frameworks, tmp_path, extra, beside, program):
    (wheel,), python = frameworks.glob("wheel/*.whl"), tmp_path / "env/bin/python"
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, f"{wheel}[{extra}]", *beside], check=True)
    inside = {"PYTHONPATH": str(Path(__file__).with_name("inside"))}
    run_offline(python, "-B", "-c", program, home=tmp_path, programs=python.parent, env=inside)
