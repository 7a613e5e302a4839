"""Matches an inventory against advisory data."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from hutch.image._database import Database
from hutch.image._osv import CPYTHON_REPOSITORY, Advisory
from hutch.image._report import KINDS, Coverage, Finding, Gap, Package, Report
from hutch.image._severity import rank
from hutch.image._text import count
from hutch.image._versions import Key, family, key_for

# Software that comes from no registry or distribution can still be looked up under these names.
_UPSTREAM = {
    "cpython": [("Bitnami", "python"), ("GIT", CPYTHON_REPOSITORY)],
    "linux": [("Linux", "Kernel")],
    "node": [("Bitnami", "node")],
}
UPSTREAM = "upstream"
# These file an advisory under whichever package has the flawed file: a subpackage, or the one it came from.
_FILED_BY_BINARY = ("Wolfi", "Chainguard")
_MAX_NAMED = 5


@dataclass
class Inventory:
    target: str
    packages: list[Package] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def match(inventory: Inventory, database: Database) -> Report:
    matcher = _Matcher(database)
    for package in dict.fromkeys(inventory.packages):
        matcher.check(package)
    return Report(
        target=inventory.target,
        checked=tuple(matcher.checked),
        findings=tuple(sorted(matcher.findings, key=_worst_first)),
        not_checked=tuple(dict.fromkeys([*inventory.gaps, *matcher.all_gaps()])),
        data=tuple(matcher.data.values()),
    )


def advisory_names(package: Package) -> list[tuple[str, str]]:
    """The ecosystems and names that a package may be filed under, best first."""
    if package.ecosystem == UPSTREAM:
        return _UPSTREAM.get(package.name, [])
    return [(package.ecosystem, package.name)] if package.ecosystem else []


def _worst_first(finding: Finding) -> tuple[object, ...]:
    package = finding.package
    return KINDS.index(package.kind), package.name, not finding.malicious, -rank(finding.severity), finding.id


class _Matcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._gaps: list[Gap] = []
        self._without_data: dict[tuple[str, str], list[Package]] = defaultdict(list)
        self.checked: list[Package] = []
        self.findings: list[Finding] = []
        self.data: dict[str, Coverage] = {}

    def check(self, package: Package) -> None:
        places = advisory_names(package)
        covered = next(((ecosystem, name) for ecosystem, name in places if self._covers(ecosystem)), None)
        if not covered:
            self._without_data[package.kind, _no_data([ecosystem for ecosystem, _ in places])].append(package)
            return
        ecosystem, name = covered
        key = key_for(ecosystem)
        try:
            key(package.version)
        except ValueError:
            subject = f"{package.name} {package.version}"
            self._gaps.append(
                Gap(package.kind, subject, "its version cannot be read", package.file, package.line)
            )
            return
        names = [name, *package.binaries] if ecosystem in _FILED_BY_BINARY else [name]
        filed = (a for each in dict.fromkeys(names) for a in self._database.advisories(ecosystem, each))
        hits = [advisory for advisory in filed if self._affects(advisory, package, key)]
        self.findings += [_finding(package, group, key) for group in _group_aliases(hits)]
        self.checked.append(package)

    def _covers(self, ecosystem: str) -> bool:
        if ecosystem not in self.data and (coverage := self._database.coverage(ecosystem)):
            self.data[ecosystem] = coverage
        return ecosystem in self.data

    def _affects(self, advisory: Advisory, package: Package, key: Key) -> bool:
        try:
            return advisory.affects(package.version, key)
        except ValueError as error:
            subject = f"{advisory.id} against {package.name} {package.version}"
            self._gaps.append(Gap("advisory", subject, f"the record cannot be evaluated: {error}"))
            return False

    def all_gaps(self) -> list[Gap]:
        gaps = list(self._gaps)
        for (kind, reason), packages in self._without_data.items():
            gaps.append(Gap(kind, _name_some(kind, packages), reason))
        gaps += (gap for ecosystem in self.data for gap in self._limits_of(ecosystem))
        if files := self._database.unreadable():
            gaps.append(Gap("advisory", count(len(files), "record"), f"not valid OSV, such as {files[0]}"))
        return gaps

    def _limits_of(self, ecosystem: str) -> Iterator[Gap]:
        if last := self._database.abandoned_since(ecosystem):
            reason = "it has had no advisory since then, so it is probably out of support"
            yield Gap("system", f"flaws in {ecosystem} after {last:%Y-%m-%d}", reason)
        if family(ecosystem) == "Alpine":
            subject = "Alpine's unfixed flaws, and its community repository"
            yield Gap("advisory", subject, "OSV lists only the flaws that were fixed in the main repository")


def _name_some(kind: str, packages: list[Package]) -> str:
    if len(packages) > _MAX_NAMED:
        return count(len(packages), f"{kind} package")
    return ", ".join(f"{package.name} {package.version}" for package in packages) + f" ({kind})"


def _no_data(ecosystems: list[str]) -> str:
    if not ecosystems:
        return "no advisory data describes this build"
    return f"no advisory data for {ecosystems[0]}; run `hutch image update-db {family(ecosystems[0])}`"


def _identifiers(advisory: Advisory) -> set[str]:
    """A distribution's record of a single upstream flaw is one more name for that flaw."""
    return {advisory.id, *advisory.aliases, *(advisory.upstream if len(advisory.upstream) == 1 else [])}


def _group_aliases(advisories: list[Advisory]) -> list[list[Advisory]]:
    known = {name for advisory in advisories for name in _identifiers(advisory)}
    groups: dict[str, list[Advisory]] = {}
    for advisory in advisories:
        # A bulletin that bundles flaws adds nothing once each of them is reported.
        if len(advisory.upstream) > 1 and known.issuperset(advisory.upstream) and not advisory.aliases:
            continue
        joined = {id(group): group for name in _identifiers(advisory) if (group := groups.get(name))}
        merged = [advisory, *(member for group in joined.values() for member in group)]
        groups.update({name: merged for member in merged for name in _identifiers(member)})
    return list({id(group): group for group in groups.values()}.values())


def _finding(package: Package, group: list[Advisory], key: Key) -> Finding:
    lead = min(group, key=lambda a: (not a.malicious, -rank(a.severity), -(a.score or 0), a.id))
    fixes = [fix for advisory in group if (fix := advisory.fix_for(package.version, key))]
    return Finding(
        package=package,
        id=lead.id,
        aliases=tuple(sorted({name for advisory in group for name in _identifiers(advisory)} - {lead.id})),
        summary=lead.summary,
        severity=lead.severity,
        score=lead.score,
        malicious=lead.malicious,
        fixed_in=max(fixes, key=key, default=None),
    )
