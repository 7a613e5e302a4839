"""The two whole uses: the analysis example, and a smolagents CodeAgent."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import hutch

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import smolagents
from smolagents import tool

from hutch.smolagents import HutchExecutor


class ScriptedModel(smolagents.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps = iter(steps)

    def generate(self, messages, **_):
        return smolagents.ChatMessage(role="assistant", content=f"<code>\n{next(self.steps)}\n</code>")


@tool
def price(item: str) -> list:
    """Look up a price.

    Args:
        item: what to price
    """
    return [{"tea": 3}[item], os.getpid()]


def agent_for(box, *steps):
    return smolagents.CodeAgent(
        [price], ScriptedModel(*steps), executor=HutchExecutor(box), verbosity_level=-1
    )


def test_a_code_agent_runs_in_the_sandbox_with_a_host_tool(box, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.touch()
    steps = [
        "print('before'); price('coffee')",
        f"import os\ncost, pid = price(item='tea')\n"
        f"try: open({str(decoy)!r})\nexcept OSError: print(False)\ncost",
        "try: final_answer([cost * cups, pid])\nexcept Exception: pass\nprint('not reached')",
    ]
    with agent_for(box, *steps) as agent:
        assert agent.run("What do the cups cost?", additional_args={"cups": 4}) == [12, os.getpid()]
    failed, second, last = agent.memory.steps[1:]
    assert "before" in str(failed.error) and "KeyError: 'coffee'" in str(failed.error)
    assert "False\n" in second.observations and second.action_output == 3
    assert "not reached" not in last.observations


def test_an_agent_goes_on_after_its_session_ends(box):
    steps = ["import os; os._exit(1)", "final_answer(answer={price('tea')[0] * cups})"]
    with agent_for(box, *steps) as agent:
        assert agent.run("Try again", additional_args={"cups": 2}) == "{6}"
    assert "session has ended" in str(agent.memory.steps[1].error)


def test_a_variable_that_is_not_data_is_refused_by_name(box):
    with pytest.raises(hutch.OptionError, match="variable thing"):
        HutchExecutor(box).send_variables({"thing": object()})


def test_the_analysis_example(tmp_path):
    example = Path(__file__).parents[2] / "examples/analysis.py"
    told = subprocess.run(
        [sys.executable, example, tmp_path], capture_output=True, text=True, check=True
    ).stdout
    assert told.count("status: error") == 1 and told.count("status: ok") == 3
    totals = "region,usd\nAmericas,5440.0\nEurope,4554.0\nJapan,2646.0\n"
    assert (tmp_path / "summary.csv").read_text() == totals
    with Image.open(tmp_path / "revenue.png") as plot:
        found = {colour for _, colour in plot.convert("RGB").getcolors(1 << 24)}
    assert {(31, 119, 180), (255, 127, 14), (44, 160, 44)} <= found  # one line for each region
