"""OSV records: what is kept of each, and whether it applies to a version."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import groupby
from typing import Any

from packaging.utils import canonicalize_name

from hutch.image import _severity
from hutch.image._versions import Key

CPYTHON_REPOSITORY = "github.com/python/cpython"
_EVENTS = ("introduced", "last_affected", "fixed", "limit")
_DISTRIBUTIONS_CVE = re.compile(r"(?:DEBIAN|UBUNTU|ALPINE)-(CVE-[\d-]+)")

Range = list[tuple[str, str]]


@dataclass(frozen=True)
class Advisory:
    """What one record says of one package."""

    id: str
    aliases: list[str]
    upstream: list[str]
    summary: str
    severity: str
    score: float | None
    malicious: bool
    ranges: list[Range]
    versions: list[str]

    def affects(self, version: str, key: Key) -> bool:
        """Raises ValueError when the record does not let one tell."""
        if version in self.versions:
            return True
        if not self.ranges and not self.versions:
            raise ValueError("it names no versions")
        unreadable = None
        for events in self.ranges:
            try:
                if _in_range(key(version), events, key):
                    return True
            except ValueError as error:
                unreadable = error
        if _is_listed(key(version), self.versions, key):
            return True
        if unreadable:
            raise unreadable
        return False

    def fix_for(self, version: str, key: Key) -> str | None:
        """The lowest later version that the record calls fixed and does not also call affected."""
        fixes = []
        for fixed in {value for events in self.ranges for kind, value in events if kind == "fixed"}:
            with suppress(ValueError):
                if key(fixed) > key(version) and not any(_in_range(key(fixed), e, key) for e in self.ranges):
                    fixes.append(fixed)
        return min(fixes, key=key, default=None)


def _is_listed(wanted: Any, versions: list[str], key: Key) -> bool:
    for listed in versions:
        # The installed version can be parsed, so a listed one that cannot is a different version.
        with suppress(ValueError):
            if key(listed) == wanted:
                return True
    return False


def _in_range(wanted: Any, events: Range, key: Key) -> bool:
    limits = [value for kind, value in events if kind == "limit"]
    if limits and not any(limit == "*" or wanted < key(limit) for limit in limits):
        return False
    # "0" stands below every version, even 0.0a1.
    inside = ("introduced", "0") in events
    points = [
        (key(value), kind)
        for kind, value in events
        if kind != "limit" and (kind, value) != ("introduced", "0")
    ]
    for point, _ in groupby(sorted(point for point, _ in points if point <= wanted)):
        inside = _state_after({kind for at, kind in points if at == point}, inside, point == wanted)
    return inside


def _state_after(kinds: set[str], inside: bool, exactly: bool) -> bool:
    """Events may come in any order, and one version may both end a span and start the next."""
    if "introduced" in kinds:
        return inside or kinds == {"introduced"} or ("last_affected" in kinds and exactly)
    return inside and exactly and "fixed" not in kinds


def normal_ecosystem(ecosystem: str) -> str:
    """Ubuntu files one release under several names. Its FIPS and real-time builds stay apart."""
    match = re.fullmatch(r"Ubuntu(?::Pro)?:(\d+\.\d+)(?::LTS)?", ecosystem)
    return f"Ubuntu:{match[1]}" if match else ecosystem


def normal_name(ecosystem: str, name: str) -> str:
    return canonicalize_name(name) if ecosystem == "PyPI" else name


def moment(stamp: str) -> str:
    """A record's time in a form that sorts as text."""
    time = datetime.fromisoformat(re.sub(r"\.\d+", "", stamp).replace("Z", "+00:00"))
    return time.replace(tzinfo=time.tzinfo or timezone.utc).astimezone(timezone.utc).isoformat()


def has_commits(record: dict[str, Any]) -> bool:
    spans = (span for affected in record.get("affected") or [] for span in affected.get("ranges") or [])
    return any(span["type"] == "GIT" for span in spans)


def _subject(affected: dict[str, Any]) -> tuple[str, str] | None:
    package = affected.get("package") or {}
    if package.get("ecosystem", "GIT") != "GIT":
        ecosystem = normal_ecosystem(package["ecosystem"])
        return ecosystem, normal_name(ecosystem, package["name"])
    repositories = {
        span.get("repo", "").lower().removesuffix(".git") for span in affected.get("ranges") or []
    }
    return ("GIT", CPYTHON_REPOSITORY) if f"https://{CPYTHON_REPOSITORY}" in repositories else None


def _texts(values: Any) -> list[str]:
    if not isinstance(values or [], list) or not all(isinstance(value, str) for value in values or []):
        raise TypeError("expected a list of strings")
    return list(values or [])


def _ranges(affected: dict[str, Any]) -> list[Range]:
    spans = [span for span in affected.get("ranges") or [] if span["type"] != "GIT"]
    return [[(kind, str(e[kind])) for e in span["events"] for kind in _EVENTS if kind in e] for span in spans]


def _other_names(record: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The record's aliases, and the upstream flaws that it is about. Each distribution has its own habits."""
    id, aliases = record["id"], _texts(record.get("aliases"))
    upstream, related = _texts(record.get("upstream")), _texts(record.get("related"))
    if id.startswith("CGA-"):
        # One flaw, under all of its names. Earlier records have those in `related`.
        return [*aliases, *(name for name in upstream or related if not name.startswith("CGA-"))], []
    if own := _DISTRIBUTIONS_CVE.fullmatch(id):
        return aliases, [own[1]]
    if id.startswith(("USN-", "DSA-", "DLA-")) and not upstream:
        upstream = [name for name in related if "CVE-" in name]
    # A bulletin lists both CVE-1 and DEBIAN-CVE-1.
    return aliases, list(dict.fromkeys(_DISTRIBUTIONS_CVE.sub(r"\1", name) for name in upstream))


def advisories(record: dict[str, Any]) -> Iterator[tuple[str, str, Advisory]]:
    """Ecosystem, name and advisory for each package of a record."""
    summary = " ".join((record.get("summary") or record.get("details") or "").split())[:300]
    aliases, upstream = _other_names(record)
    for affected in record.get("affected") or []:
        if subject := _subject(affected):
            severity, score = _severity.rate(record, affected)
            advisory = Advisory(
                id=record["id"],
                aliases=aliases,
                upstream=upstream,
                summary=summary,
                severity=severity,
                score=score,
                malicious=_severity.is_malicious(record),
                ranges=_ranges(affected),
                versions=_texts(affected.get("versions")),
            )
            yield *subject, advisory
