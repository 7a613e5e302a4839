"""A report as SARIF 2.1.0, for code-scanning dashboards."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hutch.image._report import Finding, Gap, Report
from hutch.image._table import data_lines

_LEVELS = {"low": "note", "medium": "warning"}


def _locations(file: str | None, line: int | None) -> list[dict[str, Any]]:
    if file is None:
        return []
    uri = Path(file).as_uri() if Path(file).is_absolute() else quote(file)
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}}]


def _rule(finding: Finding) -> dict[str, Any]:
    score = 10.0 if finding.malicious else finding.score
    return {
        "id": finding.id,
        "shortDescription": {"text": finding.summary or finding.id},
        "helpUri": f"https://osv.dev/vulnerability/{quote(finding.id)}",
        "properties": {
            "tags": ["security"],
            "aliases": list(finding.aliases),
            **({} if score is None else {"security-severity": str(score)}),
        },
    }


def _result(finding: Finding) -> dict[str, Any]:
    package = finding.package
    what = "is malicious" if finding.malicious else f"has a vulnerability ({finding.severity})"
    fix = f"Fixed in {finding.fixed_in}." if finding.fixed_in else "No fixed version is known."
    identity = hashlib.sha256(ascii((package.ecosystem, package.name, package.version, finding.id)).encode())
    return {
        "ruleId": finding.id,
        "level": "error" if finding.malicious else _LEVELS.get(finding.severity, "error"),
        "message": {"text": f"{package.name} {package.version} {what}: {finding.id}. {fix}"},
        "locations": _locations(package.file, package.line),
        "partialFingerprints": {"finding/v1": identity.hexdigest()},
        "suppressions": [{"kind": "external", "justification": finding.waived}] if finding.waived else [],
    }


def _notification(gap: Gap) -> dict[str, Any]:
    text = f"Not checked: {gap.subject}: {gap.reason}"
    return {"level": "warning", "message": {"text": text}, "locations": _locations(gap.file, gap.line)}


def sarif(report: Report) -> dict[str, Any]:
    rules = {finding.id: _rule(finding) for finding in report.findings}
    notes = [{"level": "note", "message": {"text": line}} for line in data_lines(report)]
    invocation = {
        "executionSuccessful": bool(report.checked) or not report.not_checked,
        "toolExecutionNotifications": [*map(_notification, report.not_checked), *notes],
    }
    run = {
        "tool": {"driver": {"name": "hutch", "rules": list(rules.values())}},
        "invocations": [invocation],
        "results": [_result(finding) for finding in report.findings],
        "properties": {"target": report.target, "status": report.status},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
