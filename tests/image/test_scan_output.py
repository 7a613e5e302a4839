import json
import os
import subprocess
from datetime import date
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from hutch import image
from hutch._errors import HutchError, OptionError
from support import HUTCH
from support.images import HIGH, export, record, write_tree


@pytest.fixture(autouse=True)
def files(tmp_path):
    export(
        tmp_path / "osv.zip",
        record("X-1", "a", "2", cvss=HIGH, aliases=["CVE-1"], summary="Bad \x1b[2J\nthing"),
    )
    write_tree(tmp_path, {"bad.txt": "b==1\na==1\nc\n", "good.txt": "a==2\n", "loose.txt": "a==2\nb\n"})


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("-r good.txt --db osv.zip", 0, "0 findings in 1 package checked"),
        ("-r good.txt --db osv.zip --strict", 0, "newest from 2024-01-02"),
        ("-r bad.txt --db osv.zip", 1, "X-1 CVE-1"),
        ("-r loose.txt --db osv.zip", 125, "loose.txt:2"),
        ("-r good.txt", 125, "NOT SCANNED"),
        ("-r /dev/null --db osv.zip", 125, "lists no packages"),
        ("--db osv.zip", 125, "NOT SCANNED"),
        ("-r good.txt --isolation container --db osv.zip", 0, "INCOMPLETE"),
        ("-r good.txt --isolation container --db osv.zip --strict", 125, "INCOMPLETE"),
    ],
)
def test_exit_status(cli, arguments, code, words):
    status, out, _ = cli("scan", *arguments.split())
    assert status == code
    assert words in out
    assert "\x1b" not in out


def test_json(cli):
    report = json.loads(cli("scan", "-r", "bad.txt", "--db", "osv.zip", "--json")[1])
    [finding], [gap], [data] = report["findings"], report["not_checked"], report["data"]
    assert (report["format"], report["status"], len(report["checked"])) == (1, "findings", 2)
    assert (finding["id"], finding["fixed_in"], finding["package"]["line"]) == ("X-1", "2", 2)
    assert (gap["subject"], gap["line"]) == ("c", 3)
    assert data["newest"] == "2024-01-02T03:04:05+00:00"


def test_sarif(cli):
    assert cli("scan", "-r", "bad.txt", "--db", "osv.zip", "--sarif", "-o", "out.sarif")[:2] == (1, "")
    [run] = json.loads(Path("out.sarif").read_text())["runs"]
    [result], [rule] = run["results"], run["tool"]["driver"]["rules"]
    assert (result["ruleId"], result["level"], rule["properties"]["security-severity"]) == (
        "X-1",
        "error",
        "7.5",
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "bad.txt"},
        "region": {"startLine": 2},
    }
    gap, age = (note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"])
    assert "not pinned" in gap
    assert "2024-01-02" in age


def test_the_sbom_is_valid_cyclonedx(cli):
    text = cli("sbom", "-r", "bad.txt", "-r", "good.txt", "--site-packages")[1]
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace('"library"', '"librarian"')) is not None
    document = json.loads(text)
    assert {"a", "pytest", "linux"} <= {component["name"] for component in document["components"]}
    assert "not pinned" in document["metadata"]["properties"][0]["value"]


@pytest.mark.parametrize(
    "arguments", ["", "bogus", "scan --bogus", "build", "show absent", "remove ../x", "scan a --rootfs /"]
)
def test_misuse_is_an_option_error(cli, arguments):
    with pytest.raises(OptionError):
        cli(*arguments.split())


def test_a_report_that_cannot_be_written_is_not_a_finding(cli):
    with pytest.raises(HutchError, match="absent/out"):
        cli("scan", "-r", "good.txt", "-o", "absent/out")


def test_the_program_in_an_ascii_locale_and_a_closed_pipe(tmp_path):
    write_tree(tmp_path, {"odd.txt": "a==1\nñ\n"})
    command = [HUTCH, "image", "scan", "-r", "odd.txt", "--db", "osv.zip"]
    plain = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(command, env=plain, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_sarif_leaves_waived_findings_out_of_the_results():
    waiver = image.Waiver(id="CVE-1", reason="Not reachable.", expires=date(2999, 1, 1))
    report = image.scan(requirements="bad.txt", db="osv.zip", policy=image.Policy(waivers=[waiver]))
    [run] = report.to_sarif()["runs"]
    notes = [note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"]]
    assert (run["results"], run["tool"]["driver"]["rules"]) == ([], [])
    assert "Waived: a 1 has a vulnerability (high): X-1. Fixed in 2. Reason: Not reachable." in notes


def finding(name, file=None, id="X-1", severity="high", score=None):
    package = image.Package("kernel", name, "1", "upstream", file=file)
    return image.Finding(package, id, (), "", severity, score, malicious=False, fixed_in=None)


def sarif_run(*findings):
    return image.Report("test", (), findings, (image.Gap("system", "all", "no data"),), ()).to_sarif()[
        "runs"
    ][0]


def test_every_sarif_result_has_a_lasting_location_and_its_own_fingerprint(tmp_path):
    run = sarif_run(
        finding("linux"),
        finding("a", str(tmp_path / "my files/r.txt")),
        finding("b", "/h/images/.store/my-box-k3_9x0qa/rootfs/var/lib/dpkg/status"),
        finding("c", "/h/images/.store/my-box-77777777/rootfs/var/lib/dpkg/status"),
    )
    assert [r["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for r in run["results"]] == [
        "kernel/linux",
        "my%20files/r.txt",
        *["file:///h/images/my-box/rootfs/var/lib/dpkg/status"] * 2,
    ]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}) == 4
    assert '"locations": []' not in json.dumps(run)


def test_a_sarif_rules_score_agrees_with_the_severity():
    rules = sarif_run(
        finding("a", id="harmless", severity="low", score=9.8),
        finding("a", id="no score", severity="high"),
        finding("a", id="unrated", severity="unrated"),
        finding("a", id="mixed", severity="critical", score=9.8),
        finding("b", id="mixed", severity="low", score=9.8),
    )["tool"]["driver"]["rules"]
    scores = {rule["id"]: rule["properties"].get("security-severity") for rule in rules}
    assert scores == {"harmless": "2.0", "no score": "8.0", "unrated": None, "mixed": "9.8"}
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in rules)
