"""hutch's findings on real advisories, against those of Google's osv-scanner."""

import copy
import json
import os
import random
import subprocess
import zipfile
from collections import defaultdict

import pytest
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from hutch import image
from support import CACHE
from support.images import export


@pytest.fixture
def osv_scanner():
    program = CACHE / "osv-scanner/bin/osv-scanner"
    if not program.exists():
        pytest.skip("osv-scanner is not installed; run `make setup-all`")
    return program


def is_version(text):
    try:
        return bool(Version(text))
    except InvalidVersion:
        return False


def load(advisories):
    with zipfile.ZipFile(advisories) as archive:
        return [json.loads(archive.read(name)) for name in archive.namelist()]


def sample(records):
    """For each package, up to ten versions at which a range starts or ends, and two other releases."""
    ends, listed = defaultdict(set), defaultdict(set)
    for affected in (affected for record in records for affected in record["affected"]):
        name = canonicalize_name(affected["package"]["name"])
        spans = [span for span in affected.get("ranges", []) if span["type"] == "ECOSYSTEM"]
        ends[name] |= {value for span in spans for event in span["events"] for value in event.values()}
        listed[name] |= set(affected.get("versions", []))
    chance = random.Random(4)

    def some(versions, number):
        return chance.sample(sorted(versions), min(number, len(versions)))

    for name in sorted(ends):
        versions = {*some(ends[name] - {"0"}, 10), *some(listed[name], 2), "999"}
        yield from ((name, version) for version in sorted(versions) if is_version(version))


def respelt(record):
    """An equivalent record that avoids the three forms in which osv-scanner 2.2 misses a match."""
    record = copy.deepcopy(record)
    for affected in record["affected"]:
        # It does not normalise the name in a record, such as jw.util.
        affected["package"]["name"] = canonicalize_name(affected["package"]["name"])
        # It ignores the ranges that follow a GIT range.
        affected.get("ranges", []).sort(key=lambda span: span["type"] == "GIT")
        # Where one span ends at the version that starts another, it goes by the order in the file.
        for span in affected.get("ranges", []):
            starts = {event.get("introduced") for event in span["events"]} - {None}
            if span["type"] != "GIT" and any(event.get("fixed") in starts for event in span["events"]):
                span["events"].sort(key=lambda event: (Version(*event.values()), "introduced" in event))
    return record


def their_findings(program, records, pins, folder):
    export(folder / "db/osv-scanner/PyPI/all.zip", *records)
    packages = [
        {"package": {"name": name, "version": version, "ecosystem": "PyPI"}} for name, version in pins
    ]
    (folder / "pins.json").write_text(json.dumps({"results": [{"packages": packages}]}))
    command = [
        program,
        "scan",
        "source",
        "--offline",
        "--format=json",
        f"--lockfile=osv-scanner:{folder}/pins.json",
    ]
    environment = {**os.environ, "OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY": str(folder / "db")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    for entry in (entry for result in json.loads(done.stdout)["results"] for entry in result["packages"]):
        for group in entry["groups"]:
            yield (
                entry["package"]["name"],
                entry["package"]["version"],
                frozenset(group["ids"]),
                group["max_severity"],
            )


def our_findings(advisories, pins, folder):
    (folder / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins))
    report = image.scan(requirements=folder / "pins.txt", db=advisories)
    assert len(report.checked) == len(pins)
    for finding in report.findings:
        ids = frozenset(name for name in (finding.id, *finding.aliases) if name.startswith("PYSEC-"))
        yield (
            finding.package.name,
            finding.package.version,
            ids,
            "" if finding.score is None else str(finding.score),
        )


def by_record(findings):
    return {(name, version, id) for name, version, ids, _ in findings for id in ids}


@pytest.mark.slow
def test_findings_equal_osv_scanners(osv_scanner, pypi_advisories, tmp_path):
    records = load(pypi_advisories)
    pins = list(sample(records))
    ours = set(our_findings(pypi_advisories, pins, tmp_path))
    as_published = set(their_findings(osv_scanner, records, pins, tmp_path))
    as_respelt = set(their_findings(osv_scanner, map(respelt, records), pins, tmp_path))
    differing = {(name, version) for name, version, *_ in ours ^ as_published}
    print(f"{len(pins)} package versions of {len(dict(pins))} packages; {len(differing)} differ as published")
    print(f"findings: hutch {len(ours)}, osv-scanner {len(as_published)}, respelt {len(as_respelt)}")
    assert len(pins) >= 200
    assert by_record(as_published) <= by_record(ours)
    assert ours == as_respelt


def test_real_malware_is_known(pypi_advisories, scan_text):
    scan_text("ctx==0.2.2\nexotel==0.1.6\ngratient==0.5\npip==9.0\nmindsdb==23.10.3.0\n")
    findings = image.scan(requirements="requirements.txt", db=pypi_advisories).findings
    assert {f.package.name for f in findings if f.malicious} == {"ctx", "exotel", "gratient"}
    assert {f.package.name for f in findings if not f.malicious} == {"pip", "mindsdb"}
