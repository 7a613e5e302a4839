from datetime import date, datetime, timedelta, timezone

import pytest

from hutch import image
from hutch._errors import OptionError
from hutch.image import Policy, PolicyError, Waiver, _policy
from support.images import CRITICAL, HIGH, MEDIUM, export, record, wheel, write_tree

FUTURE, PAST = date(2999, 1, 1), date(2001, 1, 1)


@pytest.mark.parametrize(
    ("advisory", "settings", "fails"),
    [
        (record("X", "a", "2", cvss=CRITICAL), {}, True),
        (record("X", "a", "2", cvss=HIGH), {}, True),
        (record("X", "a", "2"), {}, True),
        (record("X", "a", "2", cvss=MEDIUM), {}, False),
        (record("X", "a", cvss=CRITICAL), {}, False),
        (record("MAL-1", "a"), {}, True),
        (record("MAL-1", "a"), {"fail_on": "never", "enforce": []}, True),
        (record("X", "a", "2", cvss=MEDIUM), {"fail_on": "medium"}, True),
        (record("X", "a", "2", cvss=HIGH), {"fail_on": "critical"}, False),
        (record("X", "a", "2"), {"fail_on": "never"}, False),
        (record("X", "a", "2"), {"fail_on_unrated": False}, False),
        (record("X", "a", cvss=HIGH), {"fail_on_unfixed": True}, True),
        (record("X", "a", "2"), {"enforce": ["system"]}, False),
        (record("X", "b"), {"max_data_age_days": 30}, True),
        (record("X", "b"), {"max_data_age_days": 36500, "require_scan": True}, False),
        (record("X", "a", ecosystem="npm"), {"require_scan": True}, True),
    ],
)
def test_what_fails(scan_text, advisory, settings, fails):
    assert bool(list(_policy.report_violations(Policy(**settings), scan_text("a==1\n", advisory)))) is fails


@pytest.mark.parametrize(
    ("waiver", "waived"),
    [
        ({"id": "X-1"}, True),
        ({"id": "cve-1", "package": "A"}, True),
        ({"id": "CVE-1", "package": "b"}, False),
        ({"id": "CVE-10"}, False),
        ({"id": "X-1", "expires": PAST}, False),
    ],
)
def test_waivers(scan_text, waiver, waived):
    policy = Policy(waivers=[Waiver(**{"reason": "not reachable", "expires": FUTURE, **waiver})])
    report = scan_text("a==1\n", record("X-1", "a", "2", aliases=["CVE-1"]), policy=policy)
    assert report.findings[0].waived == ("not reachable" if waived else None)
    assert (report.status == "findings") is not waived
    violations = "".join(_policy.report_violations(policy, report))
    assert bool(violations) is not waived
    assert ("expired on 2001-01-01" in violations) is ("expires" in waiver)


def test_a_policy_file_from_windows(tmp_path):
    text = 'deny = ["a"]\r\n[[waivers]]\r\nid = "X"\r\nreason = "é"\r\nexpires = "2999-01-01"\r\n'
    (tmp_path / "p.toml").write_bytes(text.encode("utf-16"))
    assert Policy.load("p.toml") == Policy(deny=["a"], waivers=(Waiver(id="X", reason="é", expires=FUTURE),))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("denny = []", "unknown key 'denny'"),
        ('deny = "a"', "deny must be a list"),
        ('fail_on = "bad"', "fail_on must be one of"),
        ('require_scan = "no"', "true or false"),
        ("min_release_age_days = -1", "number of days"),
        ("format = 2", "upgrade hutch"),
        ("deny = [", "not valid TOML"),
        ('[[waivers]]\nid = "X"', "needs reason and expires"),
        ('[[waivers]]\nid = "X"\nreason = " "\nexpires = 2999-01-01', "reason for X"),
        ('[[waivers]]\nid = "X"\nreason = "r"\nexpires = "01/02/2999"', "01/02/2999"),
        ('[[waivers]]\nid = "release-age"\nreason = "r"\nexpires = 2999-01-01', "package for release-age"),
    ],
)
def test_a_bad_policy_file_is_refused(tmp_path, text, message):
    write_tree(tmp_path, {"p.toml": text})
    with pytest.raises(OptionError, match=rf"p\.toml.*{message}"):
        Policy.load("p.toml")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deny": ["My.*"]}, "my-dep is denied"),
        ({"allow": ["app"]}, "my-dep is not among the allowed"),
        ({"require_scan": True}, "require_scan is set"),
    ],
)
def test_a_build_is_refused_for_a_dependency(wheels, settings, message):
    wheel(wheels, "app", "1", requires=["my_dep"])
    wheel(wheels, "my_dep", "1")
    with pytest.raises(PolicyError, match=message):
        image.build("box", ["app"], policy=Policy(**settings))
    assert image.list_images() == []


def test_a_vulnerable_build_names_the_fix_and_the_fix_builds(wheels, tmp_path):
    wheel(wheels, "a", "1")
    wheel(wheels, "a", "2")
    db = export(tmp_path / "osv.zip", record("X-1", "a", "2", cvss=HIGH))
    with pytest.raises(PolicyError) as refusal:
        image.build("box", ["a==1"], db=db)
    assert refusal.value.violations == ("a 1: X-1 (high), fixed in 2",)
    assert image.build(
        "box", ["a==2"], db=db, policy=Policy(allow=["a"], require_scan=True, enforce=["python"])
    ).scanned


def test_the_policy_in_hutch_home_is_the_default(wheels, home):
    wheel(wheels, "a", "1")
    write_tree(home, {"policy.toml": 'deny = ["a"]'})
    with pytest.raises(PolicyError, match="a is denied"):
        image.build("box", ["a"])


@pytest.mark.parametrize(
    ("days", "message"), [(30, None), (2, "later than min_release_age"), (None, "no upload time")]
)
def test_release_age(days, message):
    released = days and datetime.now(timezone.utc) - timedelta(days=days)
    violations = list(_policy.age_violations(Policy(min_release_age_days=7), "a", "1", released))
    assert [message in violation for violation in violations] == ([True] if message else [])
