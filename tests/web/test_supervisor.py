"""What web/workers/supervisor.js makes of a guest's displays. Node.js runs it, with no interpreter."""

import json
import subprocess

import pytest

from support import ROOT

pytestmark = pytest.mark.slow

SCRIPT = """
const { Supervisor } = await import(process.argv[1]);
const [outputBytes, messages] = JSON.parse(process.argv[2]);
const report = (message) => console.log(JSON.stringify(message));
const supervisor = new Supervisor(report, { postMessage() {}, terminate() {} });
supervisor.fromCaller({ job: { outputBytes } });
for (const [stream, text] of messages)
  supervisor.fromGuest({ stream, bytes: new TextEncoder().encode(text) });
supervisor.fromGuest({ exit: { code: 0 } });
"""
PLAIN = '{"text/plain":"x"}'


def supervised(messages, output=1 << 20):
    module = (ROOT / "web/workers/supervisor.js").as_uri()
    command = ["node", "--input-type=module", "-e", SCRIPT, module, json.dumps([output, messages])]
    report = json.loads(subprocess.check_output(command))
    return report["ending"]["status"], report["ending"].get("truncated"), report["output"]


def test_displays_keep_their_place_among_the_text():
    messages = [["stdout", "a"], ["display", PLAIN]] * 100
    assert supervised(messages) == ("ok", False, [["stdout", "a"], ["display", {"text/plain": "x"}]] * 100)


def test_displays_count_towards_the_output_limit():
    messages = [["display", PLAIN], ["stdout", "a"], ["display", PLAIN]]
    assert supervised(messages, output=2 * len(PLAIN) + 1)[0] == "ok"
    status, truncated, output = supervised(messages, output=2 * len(PLAIN))
    assert (status, truncated, len(output)) == ("output_limit", True, 2)


def test_only_the_first_thousand_are_kept():
    status, truncated, output = supervised([["display", PLAIN]] * 1001)
    assert (status, truncated, len(output)) == ("ok", True, 1000)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "null",
        '"text/plain"',
        "{}",
        '{"text/plain": 1}',
        '{"text/plain": "", "text/html": ["<b>"]}',
        '{"text/plain": "", "application/json": ' + "[" * 101 + "]" * 101 + "}",
    ],
    ids=lambda text: text[:40],
)
def test_a_malformed_display_is_a_crash(text):
    assert supervised([["display", text]]) == ("crashed", None, [])
