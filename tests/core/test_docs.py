"""The manual is run, and is checked against the option table."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

import hutch
from hutch._options import SandboxOptions
from support import ROOT, cli

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONS = tomli.loads((ROOT / "src/options/table.toml").read_text())["options"]


def test_every_option_has_a_keyword_a_flag_and_a_row_in_the_manual():
    assert OPTIONS.keys() == SandboxOptions.__optional_keys__
    page = (ROOT / "docs/options.md").read_text()
    man, fish = cli("generate", "man").stdout.replace("\\-", "-"), cli("generate", "fish").stdout
    for name, option in OPTIONS.items():
        flag = option.get("flag", name.replace("_", "-"))
        assert re.search(rf"^\| `{name}` \| ?{option.get('default', '')} \|", page, re.MULTILINE), name
        assert re.search(rf"--(no-)?{flag}\\fR", man), name
        assert re.search(rf"-l (no-)?{flag} ", fish), name


def test_bash_completes_commands_and_flags():
    script = cli("generate", "bash").stdout
    for words, expected in [("hutch doc", "doctor"), ("hutch run --cpu-", "--cpu-time")]:
        asked = (
            f'{script}\nCOMP_WORDS=({words}); COMP_CWORD={words.count(" ")}; _hutch; echo "${{COMPREPLY[@]}}"'
        )
        assert subprocess.check_output(["bash", "-c", asked], text=True) == f"{expected}\n"


def test_there_is_one_version():
    assert cli("--version").stdout == f"hutch {hutch.__version__}\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tour_shows_programs_being_stopped():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/tour.py"], text=True)
    statuses = [line[27:40].strip() for line in shown.splitlines()[:7]]
    assert statuses == ["ok", "error", "error", "timeout", "memory_limit", "error", "output_limit"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    """A page's examples share a folder and a store, in the order that a reader meets them."""
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HUTCH_HOME": str(tmp_path / "home"),
    }
    for language, code in FENCE.findall(page.read_text()):
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, input="", capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"
