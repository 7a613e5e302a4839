"""Runs the tests in the folder `inside`, among them each framework's own suite, and counts their outcomes."""

import collections
from pathlib import Path
from xml.etree import ElementTree

import pytest

from frameworks.inside.page import TEXT
from support.offline import run_offline

pytestmark = pytest.mark.slow
INSIDE = Path(__file__).with_name("inside")


@pytest.fixture(scope="module")
def report(frameworks, tmp_path_factory):
    """One process runs them all, since importing the frameworks takes longer than most of the tests."""
    folder = tmp_path_factory.mktemp("frameworks")
    done = run_offline(
        *["pytest", "-q", "--tb=short", "--show-capture=no", INSIDE],
        *[f"--junit-xml={folder}/report.xml", f"--basetemp={folder}/tmp"],
        home=folder,
        programs=frameworks / "bin",
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        check=False,
    )
    assert done.returncode in (0, 1), done.stdout[-3000:] + done.stderr[-3000:]
    return list(ElementTree.parse(folder / "report.xml").iter("testcase"))


def outcomes(report, where):
    """The names of a module's or a class's tests, by outcome. Any but an expected failure fails here."""
    found = collections.defaultdict(list)
    for case in report:
        if case.get("classname") == where:
            odd = next((each for each in case if each.tag in ("failure", "error", "skipped")), None)
            assert odd is None or odd.get("type") == "pytest.xfail", f"{case.get('name')}\n{odd.text}"
            found["passed" if odd is None else "expected to fail"].append(case.get("name"))
    return found


@pytest.mark.parametrize(
    ("where", "passing", "failing"),
    [
        ("deepagents_suite.TestSuite", 78, 7),
        ("inspect_ai_suite", 47, 3),
        ("pydantic_ai_suite.TestSuite", 48, 0),
        ("pydantic_ai_suite.TestThroughAServer", 48, 0),
    ],
)
def test_a_frameworks_own_suite_goes_as_the_manual_says(report, where, passing, failing):
    found = outcomes(report, where)
    about_sandboxes = [name for name in found["passed"] if not name.startswith("test_no_overrides")]
    assert (len(about_sandboxes), len(found["expected to fail"])) == (passing, failing)
    assert f"| {passing} of {passing + failing} |" in TEXT
    assert [name for name in found["expected to fail"] if f"`{name}`" not in TEXT] == []


@pytest.mark.parametrize(
    "where",
    ["deepagents_adapter", "deepagents_suite", "examples", "inspect_ai_adapter", "pydantic_ai_adapter"],
)
def test_our_own_tests_pass(report, where):
    assert list(outcomes(report, where)) == ["passed"]
