import json
import re
import zipfile

import pytest

from hutch import image
from hutch._errors import OptionError, UnavailableError
from support.images import CRITICAL, HIGH, MEDIUM, export, found, record, serve, write_tree

OTHER = record("OTHER-1", "unrelated")


def events(text):
    kinds = {"[": "introduced", ")": "fixed", "]": "last_affected", "|": "limit"}
    return [{kinds[word[0]]: word[1:]} for word in text.split()]


@pytest.mark.parametrize(
    ("spans", "affected", "spared"),
    [
        ("[0 )1.10", "0.0a1 1.9 1.10rc1 1.9+cpu", "1.10 1.10.0 1.10.post1 1!0.1"),
        ("[1.0 ]1.5", "1.0 1.5 1.5.0 1.5+local", "0.9 1.5.1"),
        ("[1 ]1", "1", "0.9 1.1"),
        ("]1 [1", "1", "0.9 1.1"),
        ("[1 )2 [3 )4", "1 3 3.9", "0.1 2 2.5 4"),
        (")4 [3 )2 [1", "1 3 3.9", "0.1 2 2.5 4"),
        ("[2 [1 )2 )3", "1 2 2.5", "3"),
        ("[1 ]2 [2 )3", "2 2.5", "3"),
        ("[1 )1", "", "1 2"),
        ("[1 |2", "1.5", "2 3"),
        ("[2", "2 99", "1"),
    ],
)
def test_ranges(scan_text, spans, affected, spared):
    text = "".join(f"a=={version}\n" for version in f"{affected} {spared}".split())
    report = scan_text(text, record("X-1", "a", events=events(spans)))
    assert {finding.package.version for finding in report.findings} == set(affected.split())
    assert not report.not_checked


def test_listed_versions_and_names_are_normalised(scan_text):
    advisory = record("X-1", "Zope.Interface", events=[], versions=["old-style", "1.0"])
    report = scan_text("zope_interface==1.0.0\nZOPE-interface==1.1\n", advisory)
    assert [(f.package.name, f.package.version) for f in report.findings] == [("zope-interface", "1.0.0")]


def test_the_fix_named_is_the_next_one(scan_text):
    report = scan_text("a==3.1\n", record("X-1", "a", events=events("[1 )2 [3 )3.4 [4 )4.2")))
    assert found(report) == {("a", "X-1", "3.4")}


def test_aliases_are_one_finding_with_the_worst_rating_and_the_latest_fix(scan_text):
    report = scan_text(
        "a==1\n",
        record("PYSEC-1", "a", "3", aliases=["CVE-1"]),
        record("GHSA-2", "a", "2", cvss=HIGH),
        record("GHSA-1", "a", "2", aliases=["CVE-1", "GHSA-2"], cvss=MEDIUM),
        record("PYSEC-9", "a", related=["CVE-1"]),
    )
    merged, apart = report.findings
    assert (merged.id, merged.aliases) == ("GHSA-2", ("CVE-1", "GHSA-1", "PYSEC-1"))
    assert (merged.severity, merged.score, merged.fixed_in) == ("high", 7.5, "3")
    assert (apart.id, apart.severity, apart.fixed_in) == ("PYSEC-9", "unrated", None)


@pytest.mark.parametrize(
    ("extra", "severity"),
    [
        ({"cvss": CRITICAL}, "critical"),
        ({"cvss": "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:N/VA:N/SC:N/SI:N/SA:N"}, "high"),
        ({"cvss": "CVSS:3.1/nonsense"}, "unrated"),
        ({"severity": [{"type": "CVSS_V2", "score": "AV:N/AC:L/Au:N/C:P/I:N/A:N"}]}, "medium"),
        ({"severity": [{"type": "Ubuntu", "score": "negligible"}]}, "low"),
        ({"database_specific": {"severity": "MODERATE"}}, "medium"),
    ],
)
def test_severity(scan_text, extra, severity):
    assert scan_text("a==1\n", record("X-1", "a", **extra)).findings[0].severity == severity


@pytest.mark.parametrize(
    ("id", "extra", "malicious"),
    [
        ("MAL-2024-1", {}, True),
        ("GHSA-1", {"database_specific": {"cwe_ids": ["CWE-506"]}}, True),
        ("PYSEC-1", {"details": "Version 1 contained malicious\ncode."}, True),
        ("PYSEC-1", {"details": "A malicious package could overwrite files."}, False),
    ],
)
def test_malware(scan_text, id, extra, malicious):
    assert scan_text("a==1\n", record(id, "a", **extra)).findings[0].malicious is malicious


def test_a_later_edition_withdraws_a_record_from_another_source(tmp_path, scan_text):
    assert scan_text("a==1\n", record("X-1", "a")).status == "findings"
    later = record("X-1", "a", withdrawn="2025-01-01T00:00:00Z", modified="2025-01-01T00:00:00Z")
    write_tree(tmp_path, {"loose/deep/X-1.json": json.dumps(later)})
    assert image.scan(requirements="requirements.txt", db=["osv.zip", "loose"]).status == "clean"


def test_the_index_follows_its_source_and_survives_damage(home, scan_text):
    assert scan_text("a==1\n", OTHER).status == "clean"
    assert scan_text("a==1\n", record("X-1", "a")).status == "findings"
    [index] = home.glob("cache/*.sqlite")
    built = index.stat().st_ino
    assert image.scan(requirements="requirements.txt", db="osv.zip").status == "findings"
    assert index.stat().st_ino == built
    index.write_bytes(b"not a database")
    assert image.scan(requirements="requirements.txt", db="osv.zip").status == "findings"


def test_a_scan_needs_no_writable_home(home, scan_text):
    home.write_text("a file, so nothing can be made beneath it")
    assert scan_text("a==1\n", record("X-1", "a")).status == "findings"


def test_no_data_is_not_clean(scan_text):
    report = scan_text("a==1\n")
    assert (report.status, report.checked) == ("incomplete", ())
    assert "NOT SCANNED" in report.to_table()


def test_a_stray_mention_in_another_export_is_not_coverage(scan_text):
    both = record("GHSA-1", "left-pad", ecosystem="npm")
    both["affected"] += OTHER["affected"]
    [gap] = scan_text("a==1\n", both).not_checked
    assert "no advisory data for PyPI" in gap.reason


def test_what_cannot_be_evaluated_is_reported(scan_text):
    report = scan_text(
        "a==1\nb==1\nc===banana\n", record("X-1", "a", "not!a!version"), record("X-2", "b", events=[])
    )
    assert [gap.subject for gap in report.not_checked] == ["X-1 against a 1", "X-2 against b 1", "c banana"]


@pytest.mark.parametrize("junk", ["{", "[]", '{"id": "X"}', json.dumps({**OTHER, "aliases": "CVE-1"})])
def test_a_broken_record_is_reported_and_the_rest_used(scan_text, junk):
    scan_text("a==1\n", record("X-1", "a"))
    with zipfile.ZipFile("osv.zip", "a") as archive:
        archive.writestr("junk.json", junk)
    report = image.scan(requirements="requirements.txt", db="osv.zip")
    assert found(report) == {("a", "X-1", None)}
    assert "junk.json" in report.not_checked[0].reason


@pytest.mark.parametrize("db", ["absent.zip", "text.zip", "empty"])
def test_data_that_was_named_must_be_usable(tmp_path, db):
    write_tree(tmp_path, {"r.txt": "a==1", "text.zip": "<html>", "empty/readme": ""})
    with pytest.raises(OptionError, match=db):
        image.scan(requirements="r.txt", db=db)


def test_update_db_stores_what_later_scans_use(tmp_path, scan_text, cli):
    served = export(tmp_path / "mirror/PyPI/all.zip", record("X-1", "a", "2"))
    with serve(tmp_path / "mirror") as url:
        assert cli("update-db", "PyPI", "--url", url)[0] == 0
        assert found(scan_text("a==1\n")) == {("a", "X-1", "2")}
        export(served, record("X-1", "a", "3"))
        image.update_db(["PyPI"], url=url)
        served.write_bytes(served.read_bytes()[:-30])
        with pytest.raises(UnavailableError, match="not a whole zip"):
            image.update_db(["PyPI"], url=url)
        with pytest.raises(UnavailableError, match="404"):
            image.update_db(["Alpine"], url=url)
        with pytest.raises(OptionError, match="not an OSV ecosystem"):
            image.update_db(["../up"], url=url)
    assert found(scan_text("a==1\n")) == {("a", "X-1", "3")}


def test_update_db_fetches_what_this_host_needs_by_default(tmp_path):
    for name in ("PyPI", "Debian", "Ubuntu", "Alpine", "Wolfi", "Chainguard", "Bitnami", "Linux", "npm"):
        export(tmp_path / f"mirror/{name}/all.zip", OTHER)
    advised = set(re.findall(r"update-db (\w+)", image.scan(site_packages=True).to_table()))
    with serve(tmp_path / "mirror") as url:
        assert {path.parent.name for path in image.update_db(url=url)} == advised
