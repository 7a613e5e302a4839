"""A report for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from hutch.image._report import Finding, Report
from hutch.image._text import count, printable

_STALE_DAYS = 14


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _row(finding: Finding) -> list[str]:
    package = finding.package
    name = package.name if package.kind == "python" else f"{package.name} ({package.kind})"
    severity = "MALICIOUS" if finding.malicious else f"{finding.severity} {finding.score or ''}"
    cves = [alias for alias in finding.aliases if alias.startswith("CVE-") and alias not in finding.id]
    note = f"waived: {finding.waived}" if finding.waived else finding.summary
    advisory = " ".join([finding.id, *cves[:1]])
    return [
        name,
        package.version,
        severity,
        advisory,
        finding.fixed_in or "-",
        textwrap.shorten(note, 60, placeholder="..."),
    ]


def data_lines(report: Report) -> Iterator[str]:
    if not report.data:
        yield "Advisory data: none that applies."
    for data in report.data:
        age = f"newest from {data.newest:%Y-%m-%d}, {count(data.age_days, 'day')} old"
        advice = " Run `hutch image update-db`." if data.age_days > _STALE_DAYS else ""
        yield f"Advisory data for {data.ecosystem}: {count(data.records, 'record')}, {age}.{advice}"


def gap_lines(report: Report) -> Iterator[str]:
    for gap in report.not_checked:
        place = f"{gap.file}:{gap.line}: " if gap.line else ""
        yield printable(f"Not checked: {place}{gap.subject}: {gap.reason}")


def verdict(report: Report) -> str:
    if report.not_checked and not report.checked:
        return "NOT SCANNED: nothing could be checked."
    waived = sum(finding.waived is not None for finding in report.findings)
    found = count(len(report.findings) - waived, "finding") + (f" and {waived} waived" if waived else "")
    kinds = ", ".join(f"{number} {kind}" for kind, number in Counter(p.kind for p in report.checked).items())
    checked = count(len(report.checked), "package") + " checked" + (f" ({kinds})" if kinds else "")
    rest = f" INCOMPLETE: {count(len(report.not_checked), 'item')} not checked." if report.not_checked else ""
    return f"{found} in {checked}.{rest}"


def report_table(report: Report) -> str:
    lines = [printable(f"Scan of {report.target}"), ""]
    if report.findings:
        header = ["PACKAGE", "VERSION", "SEVERITY", "ADVISORY", "FIXED IN", "SUMMARY"]
        lines += [*columns([header, *map(_row, report.findings)]), ""]
    return "\n".join([*lines, *gap_lines(report), *data_lines(report), verdict(report)])
