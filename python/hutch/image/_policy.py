"""What may go into an image."""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from datetime import date, datetime, timedelta, timezone
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from hutch._errors import HutchError, OptionError
from hutch._home import home
from hutch.image._report import KINDS, Finding, Report
from hutch.image._severity import RATINGS, rank
from hutch.image._text import StrPath, count, printable, read_toml

RELEASE_AGE = "release-age"


class PolicyError(HutchError):
    """The policy refuses an image. `violations` has one line for each reason."""

    def __init__(self, violations: Sequence[str]) -> None:
        super().__init__(violations)
        self.violations = tuple(map(printable, violations))

    def __str__(self) -> str:
        advice = "Update or drop those packages, or set `waivers` or `enforce` in a policy file (--policy)."
        return "\n".join(
            ["the policy refuses this image:", *(f"  {line}" for line in self.violations), advice]
        )


def _require(valid: bool, key: str, expected: str) -> None:
    if not valid:
        raise OptionError(f"{key} must be {expected}")


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)


def _now() -> datetime:
    return datetime.now(timezone.utc)


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """Accepts one advisory, or under the id `release-age` a young package, through `expires` (UTC)."""

    id: str
    reason: str
    expires: date
    package: str | None = None

    def __post_init__(self) -> None:
        _require(isinstance(self.id, str) and bool(self.id.strip()), "a waiver's id", "an advisory's id")
        _require(
            isinstance(self.reason, str) and bool(self.reason.strip()), f"the reason for {self.id}", "text"
        )
        _require(type(self.expires) is date, f"expires for {self.id}", "a date such as 2031-01-31")
        named = isinstance(self.package, str) or (self.package is None and self.id != RELEASE_AGE)
        _require(named, f"the package for {self.id}", "a package's name")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The keys of a policy file; docs/images.md describes each."""

    allow: Sequence[str] | None = None
    deny: Sequence[str] = ()
    min_release_age_days: float = 0
    fail_on: str = "high"
    fail_on_unrated: bool = True
    fail_on_unfixed: bool = False
    enforce: Sequence[str] = ("python", "system", "interpreter")
    require_scan: bool = False
    max_data_age_days: float | None = None
    max_base_mb: int | None = None
    waivers: Sequence[Waiver] = ()

    def __post_init__(self) -> None:
        _require(self.allow is None or _is_list_of(self.allow, str), "allow", "a list of names")
        _require(_is_list_of(self.deny, str), "deny", "a list of names")
        _require(self.fail_on in (*RATINGS, "never"), "fail_on", f"one of {', '.join(RATINGS)}, never")
        known = _is_list_of(self.enforce, str) and set(self.enforce) <= set(KINDS)
        _require(known, "enforce", f"a list from {', '.join(KINDS)}")
        _require(_is_list_of(self.waivers, Waiver), "waivers", "a list of waivers")
        size = self.max_base_mb
        _require(size is None or (type(size) is int and size > 0), "max_base_mb", "a number of MiB above 0")
        for key in ("fail_on_unrated", "fail_on_unfixed", "require_scan"):
            _require(isinstance(getattr(self, key), bool), key, "true or false")
        for key in ("min_release_age_days", "max_data_age_days"):
            days = getattr(self, key)
            _require(
                days is None or (type(days) in (int, float) and 0 <= days <= 36500), key, "a number of days"
            )

    @classmethod
    def load(cls, path: StrPath) -> "Policy":
        table = read_toml(Path(path))
        try:
            if (version := table.pop("format", 1)) != 1:
                raise OptionError(f"it has format {version}, and this hutch reads format 1; upgrade hutch")
            return cls(**_read_fields(table))
        except ValueError as error:
            raise OptionError(f"{path}: {error}") from None


def from_table(table: dict[str, Any]) -> Policy:
    return Policy(**_read_fields(table))


def _read_fields(table: dict[str, Any]) -> dict[str, Any]:
    _require(_is_list_of(table.setdefault("waivers", []), dict), "waivers", "written as [[waivers]]")
    table["waivers"] = tuple(map(_load_waiver, table["waivers"]))
    if isinstance(table.get("fail_on"), str):
        table["fail_on"] = table["fail_on"].lower()
    return _checked_keys(Policy, table)


def _checked_keys(kind: type, table: dict[str, Any]) -> dict[str, Any]:
    """A misspelt key would silently weaken the policy."""
    names = [field.name for field in fields(kind)]
    if unknown := sorted(set(table) - set(names)):
        raise OptionError(f"unknown key {unknown[0]!r}; a {kind.__name__.lower()} has {', '.join(names)}")
    if missing := [
        field.name for field in fields(kind) if field.default is MISSING and field.name not in table
    ]:
        raise OptionError(f"a {kind.__name__.lower()} needs {' and '.join(missing)}")
    return table


def _load_waiver(table: dict[str, Any]) -> Waiver:
    if isinstance(table.get("expires"), str):
        table["expires"] = date.fromisoformat(table["expires"])
    return Waiver(**_checked_keys(Waiver, table))


def choose(policy: Policy | StrPath | None) -> Policy:
    if policy is None:
        default = home() / "policy.toml"
        return Policy.load(default) if default.is_symlink() or default.exists() else Policy()
    return policy if isinstance(policy, Policy) else Policy.load(policy)


def _waiver_for(policy: Policy, names: Sequence[str], package: str) -> Waiver | None:
    """The matching waiver that lasts longest, which may have expired."""
    wanted = {name.lower() for name in names}
    matching = [w for w in policy.waivers if w.id.strip().lower() in wanted]
    matching = [w for w in matching if canonicalize_name(w.package or package) == canonicalize_name(package)]
    return max(matching, key=lambda waiver: waiver.expires, default=None)


def _in_force(waiver: Waiver) -> bool:
    return _now().date() <= waiver.expires


def apply_waivers(policy: Policy, report: Report) -> Report:
    def judged(finding: Finding) -> Finding:
        waiver = _waiver_for(policy, [finding.id, *finding.aliases], finding.package.name)
        return replace(finding, waived=waiver.reason) if waiver and _in_force(waiver) else finding

    return replace(report, findings=tuple(map(judged, report.findings)))


def release_cutoff(policy: Policy) -> datetime | None:
    return _now() - timedelta(days=policy.min_release_age_days) if policy.min_release_age_days else None


def age_exempt(policy: Policy) -> set[str]:
    return {
        canonicalize_name(w.package or "") for w in policy.waivers if w.id == RELEASE_AGE and _in_force(w)
    }


def name_violations(policy: Policy, name: str) -> Iterator[str]:
    def listed(patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, canonicalize_name(pattern.strip())) for pattern in patterns)

    if listed(policy.deny):
        yield f"{name} is denied"
    elif policy.allow is not None and not listed(policy.allow):
        yield f"{name} is not among the allowed packages"


def age_violations(policy: Policy, name: str, version: str, released: datetime | None) -> Iterator[str]:
    cutoff = release_cutoff(policy)
    if cutoff is None or name in age_exempt(policy):
        return
    if released is None:
        yield f"{name} {version} has no upload time, so min_release_age_days cannot be checked"
    elif released > cutoff:
        yield f"{name} {version} is from {released:%Y-%m-%d}, later than min_release_age_days allows"


def _fails(policy: Policy, finding: Finding) -> bool:
    if finding.waived or finding.malicious:
        return not finding.waived
    if finding.package.kind not in policy.enforce or policy.fail_on == "never":
        return False
    if finding.fixed_in is None and not policy.fail_on_unfixed:
        return False
    return (
        policy.fail_on_unrated
        if finding.severity == "unrated"
        else rank(finding.severity) >= rank(policy.fail_on)
    )


def _describe(policy: Policy, finding: Finding) -> str:
    package = finding.package
    kind = "" if package.kind == "python" else f" ({package.kind})"
    what = "known to be malicious" if finding.malicious else finding.severity
    fix = f"fixed in {finding.fixed_in}" if finding.fixed_in else "no fix is known"
    waiver = _waiver_for(policy, [finding.id, *finding.aliases], package.name)
    lapsed = f"; its waiver expired on {waiver.expires}" if waiver else ""
    return f"{package.name} {package.version}{kind}: {finding.id} ({what}), {fix}{lapsed}"


def report_violations(policy: Policy, report: Report) -> Iterator[str]:
    yield from (_describe(policy, finding) for finding in report.findings if _fails(policy, finding))
    if policy.require_scan:
        gaps = (gap for gap in report.not_checked if gap.kind in policy.enforce)
        yield from (f"require_scan is set; not checked: {gap.subject}: {gap.reason}" for gap in gaps)
    for data in report.data:
        if policy.max_data_age_days is not None and data.age_days > policy.max_data_age_days:
            age = count(data.age_days, "day")
            yield f"the advisory data for {data.ecosystem} is {age} old; run `hutch image update-db`"
