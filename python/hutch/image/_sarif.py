"""A report as SARIF 2.1.0, for code-scanning dashboards."""

import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hutch.image._report import Finding, Gap, Report
from hutch.image._severity import band
from hutch.image._table import data_lines

_LEVELS = {"low": "note", "medium": "warning"}
# GitHub shows the band of `security-severity`, so a rating without a score of its band needs a stand-in.
_TYPICAL_SCORES = {"low": 2.0, "medium": 5.5, "high": 8.0, "critical": 9.5}


def _uri(file: str) -> str:
    """An alert whose path changes is closed and opened again, so this leaves out a build's own folder."""
    path = Path(re.sub(r"/images/\.store/([^/]+)-\w+/", r"/images/\1/", file))
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(bytes(path))


def _locations(file: str, line: int | None) -> list[dict[str, Any]]:
    return [
        {"physicalLocation": {"artifactLocation": {"uri": _uri(file)}, "region": {"startLine": line or 1}}}
    ]


def _score(finding: Finding) -> float | None:
    if finding.malicious:
        return 10.0
    if finding.score and band(finding.score) == finding.severity:
        return finding.score
    return _TYPICAL_SCORES.get(finding.severity)


def _rule(finding: Finding) -> dict[str, Any]:
    score, summary = _score(finding), finding.summary or finding.id
    link = f"https://osv.dev/vulnerability/{quote(finding.id)}"
    return {
        "id": finding.id,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": f"See {link}"},
        "helpUri": link,
        "properties": {
            "tags": ["security"],
            "aliases": list(finding.aliases),
            **({} if score is None else {"security-severity": str(score)}),
        },
    }


def _message(finding: Finding) -> str:
    what = "is malicious" if finding.malicious else f"has a vulnerability ({finding.severity})"
    fix = f"Fixed in {finding.fixed_in}." if finding.fixed_in else "No fixed version is known."
    return f"{finding.package.name} {finding.package.version} {what}: {finding.id}. {fix}"


def _result(finding: Finding) -> dict[str, Any]:
    package = finding.package
    identity = hashlib.sha256(ascii((package.ecosystem, package.name, package.version, finding.id)).encode())
    return {
        "ruleId": finding.id,
        "level": "error" if finding.malicious else _LEVELS.get(finding.severity, "error"),
        "message": {"text": _message(finding)},
        # GitHub refuses the whole file if one result has no location, and a kernel may have no file.
        "locations": _locations(package.file or f"{package.kind}/{package.name}", package.line),
        # GitHub reads only the second, and without it would merge packages that share a line.
        "partialFingerprints": dict.fromkeys(["finding/v1", "primaryLocationLineHash"], identity.hexdigest()),
    }


def _notification(gap: Gap) -> dict[str, Any]:
    place = {"locations": _locations(gap.file, gap.line)} if gap.file else {}
    return {"level": "warning", "message": {"text": f"Not checked: {gap.subject}: {gap.reason}"}, **place}


def sarif(report: Report) -> dict[str, Any]:
    # GitHub ignores `suppressions`, and would open an alert for a waived finding that was a result.
    findings = [finding for finding in report.findings if not finding.waived]
    waived = [f"Waived: {_message(f)} Reason: {f.waived}" for f in report.findings if f.waived]
    notes = [{"level": "note", "message": {"text": line}} for line in (*waived, *data_lines(report))]
    # One advisory may rate its packages differently. The rule takes the worst.
    rules = {f.id: _rule(f) for f in sorted(findings, key=lambda finding: _score(finding) or 0)}
    invocation = {
        "executionSuccessful": bool(report.checked) or not report.not_checked,
        "toolExecutionNotifications": [*map(_notification, report.not_checked), *notes],
    }
    run = {
        "tool": {"driver": {"name": "hutch", "rules": list(rules.values())}},
        "invocations": [invocation],
        "results": [_result(finding) for finding in findings],
        "properties": {"target": report.target, "status": report.status},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
