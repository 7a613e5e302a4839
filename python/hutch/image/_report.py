"""What a scan returns."""

from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from typing import Any

KINDS = ("python", "system", "interpreter", "kernel", "isolation")


@dataclass(frozen=True)
class Package:
    """Something that the guest can see or that it runs on."""

    kind: str
    """One of `python`, `system`, `interpreter`, `kernel` and `isolation`."""
    name: str
    """As advisories name it: for a system package, its source package."""
    version: str
    ecosystem: str | None
    """Where OSV files it, such as `PyPI` or `Debian:12`; `upstream` if only its version is known."""
    purl: str | None = None
    file: str | None = None
    line: int | None = None
    binaries: tuple[str, ...] = ()
    """The installed packages that were built from this source package."""


@dataclass(frozen=True)
class Finding:
    """One flaw in one package, however many records describe it."""

    package: Package
    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: str
    """`low`, `medium`, `high`, `critical` or `unrated`."""
    score: float | None
    malicious: bool
    fixed_in: str | None
    waived: str | None = None
    """The reason of the waiver that covers it."""


@dataclass(frozen=True)
class Gap:
    """Something that the scan could not assess."""

    kind: str
    """A package's kind; `advisory` for a record that could not be used; `bundled` for code inside a wheel."""
    subject: str
    reason: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Coverage:
    """The advisory data that was used for one ecosystem."""

    ecosystem: str
    records: int
    newest: datetime

    @property
    def age_days(self) -> int:
        return max(0, (datetime.now(timezone.utc) - self.newest).days)


@dataclass(frozen=True)
class Report:
    target: str
    checked: tuple[Package, ...]
    findings: tuple[Finding, ...]
    not_checked: tuple[Gap, ...]
    data: tuple[Coverage, ...]

    @property
    def status(self) -> str:
        """`findings` if any is not waived; else `incomplete` if anything was not checked; else `clean`."""
        if any(finding.waived is None for finding in self.findings):
            return "findings"
        return "incomplete" if self.not_checked else "clean"

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "target": self.target,
            "status": self.status,
            "findings": [asdict(finding, dict_factory=_with_lists) for finding in self.findings],
            "not_checked": [asdict(gap) for gap in self.not_checked],
            "data": [
                {**asdict(c), "newest": c.newest.isoformat(), "age_days": c.age_days} for c in self.data
            ],
            "checked": [asdict(package, dict_factory=_with_lists) for package in self.checked],
        }

    def to_sarif(self) -> dict[str, Any]:
        from hutch.image._sarif import sarif

        return sarif(self)

    def to_table(self) -> str:
        from hutch.image._table import report_table

        return report_table(self)


def _with_lists(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}
