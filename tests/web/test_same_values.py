"""The command line, the Python client and the browser module read a limit's value in the same way."""

import json
import shutil
import subprocess

import pytest
import tomli

import hutch
from support import ROOT, cli

KIB, MIB, SECOND = 1 << 10, 1 << 20, 10**6
UNITS = {
    kind: {word: factor for factor, words in quantity["units"] for word in words.split()}
    for kind, quantity in tomli.loads((ROOT / "src/options/table.toml").read_text())["quantities"].items()
}
# An option, a value, and its amount in microseconds or bytes.
ACCEPTED = [
    ("timeout", "1d", 86400 * SECOND),
    ("timeout", "2min", 120 * SECOND),
    ("timeout", " +1.5 Hours\n", 5400 * SECOND),
    ("timeout", "5e3ms", 5 * SECOND),
    ("timeout", "7.", 7 * SECOND),
    ("timeout", ".5m", 30 * SECOND),
    ("timeout", "9.0000004", 9 * SECOND),
    ("timeout", 12.5, 12_500_000),
    ("memory", "256Mi", 256 * MIB),
    ("memory", "1.5\tGB", 1536 * MIB),
    ("memory", "0.001953125t", 2048 * MIB),
    ("memory", 2**28, 256 * MIB),
    ("output", "1000.5 bytes", 1001),
    ("output", "64KiB", 64 * KIB),
]
UNREADABLE = ["", " ", "m", ".", "1e", "1,5m", "1_0m", "0x10m", "inf", "nan", "9 m m", "9m9", "\n9m", "9\nm"]
NOT_ASCII = ["9\N{NO-BREAK SPACE}m", "\N{ARABIC-INDIC DIGIT NINE}m", "9000\N{KELVIN SIGN}"]
OUT_OF_RANGE = [0, -1, "-9m", "1e-9", "1e30", "1e999"]
REFUSED = [
    *((name, value) for name in ("timeout", "memory") for value in [*UNREADABLE, *NOT_ASCII, *OUT_OF_RANGE]),
    ("timeout", "9constructor"),
    ("timeout", "9mb"),
    ("timeout", "31d"),
    ("timeout", True),
    ("memory", "9min"),
    ("memory", 8 * MIB - 1),
    ("memory", "17t"),
]
EVERY_UNIT = [
    *(
        ("timeout", f"{86400 * SECOND // factor}{word}", 86400 * SECOND)
        for word, factor in UNITS["duration"].items()
    ),
    *(("memory", f"{2**30 / factor}{word.upper()}", 2**30) for word, factor in UNITS["size"].items()),
]
SCRIPT = """
const { limit } = await import(process.argv[1]);
const read = ([name, value]) => { try { return limit(name, value); } catch (e) { return String(e); } };
console.log(JSON.stringify(JSON.parse(process.argv[2]).map(read)));
"""


def in_javascript(cases):
    """Each case's amount, or the text of its error."""
    if not shutil.which("node"):
        pytest.skip("Node.js is missing")
    module = (ROOT / "web/options.js").as_uri()
    command = ["node", "--input-type=module", "-e", SCRIPT, module, json.dumps(cases)]
    return json.loads(subprocess.check_output(command))


def on_the_command_line(name, value):
    """`--help` stops hutch after it has read the flags before it."""
    return cli("run", f"--{name}={value}", "--help")


def test_the_supervisor_reads_these_amounts():
    for name, value, amount in ACCEPTED:
        with hutch.Sandbox(warm=False, **{name: value}) as box:
            in_force = box._supervisor.facts[name]
        number = in_force.rstrip("bdghkmstu")
        factor = UNITS["duration" if name == "timeout" else "size"][in_force[len(number) :]]
        assert int(number) * factor == amount, (name, value)


def test_the_command_line_accepts_them():
    for name, value, _ in ACCEPTED + EVERY_UNIT:
        assert on_the_command_line(name, value).returncode == 0, (name, value)


def test_the_command_line_and_python_refuse_the_rest():
    with hutch.Sandbox(warm=False) as box:
        for name, value in REFUSED:
            assert on_the_command_line(name, value).stderr.startswith(f"hutch: --{name}: "), (name, value)
            with pytest.raises(hutch.OptionError, match=f"^{name}: "):
                box.run("", **{name: value})


@pytest.mark.slow
def test_javascript_reads_the_same_amounts():
    cases = ACCEPTED + EVERY_UNIT
    assert in_javascript(cases) == [amount for _, _, amount in cases]


@pytest.mark.slow
def test_javascript_refuses_the_same_values():
    for (name, value), answer in zip(REFUSED, in_javascript(REFUSED), strict=True):
        assert str(answer).startswith(f"OptionError: {name}: "), (name, value)
