"""Each distribution's advisories, in the shapes that it publishes them in. The contents are made up."""

from datetime import date

import pytest

from hutch import image
from hutch.image import _inventory
from hutch.image._match import Inventory
from support.images import CRITICAL, MEDIUM, export, found, record, write_tree

DPKG = "Package: libc6\nStatus: install ok installed\nSource: glibc\nVersion: 2.36-9\n"
APK = "P:libcrypto3\nV:3.1.4-r5\no:openssl\n\nP:libssl3\nV:3.1.4-r5\no:openssl\n"
RELEASES = {
    "debian": "12",
    "ubuntu": "24.04",
    "alpine": "3.19.1",
    "wolfi": "20230201",
    "chainguard": "20230214",
}
COMMITS = {"type": "GIT", "repo": "https://git.example/project", "events": [{"introduced": "0"}]}


@pytest.fixture
def scan(tmp_path):
    def run(vendor, *records, release=None, files=None, **options):
        packages = (
            {"var/lib/dpkg/status": DPKG} if vendor in ("debian", "ubuntu") else {"lib/apk/db/installed": APK}
        )
        system = {"etc/os-release": f'ID={vendor}\nVERSION_ID="{release or RELEASES[vendor]}"\n', **packages}
        root = write_tree(tmp_path / vendor, {**system, **(files or {})})
        return image.scan(rootfs=root, db=export(tmp_path / "osv.zip", *records), **options)

    return run


def system_gaps(report):
    return [
        f"{gap.subject}: {gap.reason}" for gap in report.not_checked if gap.kind in ("system", "advisory")
    ]


def cga(id, name, fixed, ecosystems=("Chainguard", "Wolfi"), **extra):
    parts = [record(id, name, fixed, ecosystem=ecosystem, **extra) for ecosystem in ecosystems]
    return {**parts[0], "affected": [part["affected"][0] for part in parts]}


PRIVATE = cga("CGA-0", "only-for-customers", "1-r0", ["Chainguard"])


@pytest.mark.parametrize("vendor", ["wolfi", "chainguard"])
def test_wolfi_and_chainguard_name_a_subpackage_or_its_origin(scan, vendor):
    report = scan(
        vendor,
        PRIVATE,
        cga("CGA-1", "libcrypto3", "3.1.4-r6"),
        cga("CGA-2", "openssl", "3.2.0-r0"),
        cga("CGA-3", "openssl-dev", "3.2.0-r0"),
        cga("CGA-4", "libssl3", "3.1.4-r5"),
        cga("CGA-5", "libssl3", "0"),  # Their way of saying that it was never affected.
        cga("CGA-6", "libssl3", None),
    )
    assert found(report) == {
        ("openssl", "CGA-1", "3.1.4-r6"),
        ("openssl", "CGA-2", "3.2.0-r0"),
        ("openssl", "CGA-6", None),
    }
    assert [data.records for data in report.data] == [6 if vendor == "wolfi" else 7]


def test_wolfis_export_does_not_cover_chainguard(scan):
    shared = cga("CGA-1", "zlib", "1-r0")
    assert system_gaps(scan("wolfi", shared)) == []
    assert "no advisory data for Chainguard" in system_gaps(scan("chainguard", shared))[0]


@pytest.mark.parametrize("field", ["aliases", "related", "upstream"])
def test_a_chainguard_flaw_is_one_finding_that_its_cve_can_waive(scan, field):
    names = {field: ["CVE-2024-1", "GHSA-1"]}
    records = [cga("CGA-1", "libssl3", "3.2-r0", **names), cga("CGA-2", "libcrypto3", "3.2-r1", **names)]
    policy = image.Policy(waivers=[image.Waiver(id="CVE-2024-1", reason="Unused.", expires=date(2999, 1, 1))])
    [finding] = scan("wolfi", *records, policy=policy).findings
    assert (finding.fixed_in, finding.waived) == ("3.2-r1", "Unused.")


def test_alpine_names_the_origin_and_lists_only_what_it_has_fixed(scan):
    records = [
        record(f"A-{name}", name, "3.2-r0", ecosystem="Alpine:v3.19") for name in ("openssl", "libssl3")
    ]
    assert found(scan("alpine", *records)) == {("openssl", "A-openssl", "3.2-r0")}
    assert "community repository" in system_gaps(scan("alpine", records[1]))[0]
    assert scan("alpine", *records, release="3.19.0_alpha20230901").checked == ()


def rated(vendor, cvss, word):
    """Ubuntu's rating has been in each of three places."""
    ecosystem = "Debian:12" if vendor == "debian" else "Ubuntu:24.04:LTS"
    made = record("X-1", "glibc", "9", ecosystem=ecosystem, cvss=cvss)
    [affected], entry = made["affected"], {"type": "Ubuntu", "score": word}
    if vendor == "ubuntu-record":
        made["severity"] = [*made.get("severity", []), entry]
    elif vendor == "ubuntu-package":
        affected["severity"] = [entry]
    else:
        affected["ecosystem_specific"] = {"urgency" if vendor == "debian" else "ubuntu_priority": word}
    return made


@pytest.mark.parametrize(
    ("vendor", "cvss", "word", "expected"),
    [
        ("debian", CRITICAL, "unimportant", ("low", 9.8)),
        ("debian", CRITICAL, "not yet assigned", ("critical", 9.8)),
        ("debian", CRITICAL, "end-of-life", ("critical", 9.8)),
        ("debian", CRITICAL, "low", ("critical", 9.8)),
        ("debian", MEDIUM, "high**", ("high", 5.3)),
        ("debian", None, "not yet assigned", ("unrated", None)),
        *(
            (vendor, *case)
            for vendor in ("ubuntu", "ubuntu-record", "ubuntu-package")
            for case in [
                (CRITICAL, "negligible", ("low", 9.8)),
                (CRITICAL, "medium", ("critical", 9.8)),
                (MEDIUM, "high", ("high", 5.3)),
                (None, "medium", ("medium", None)),
            ]
        ),
    ],
)
def test_a_distributions_own_rating(scan, vendor, cvss, word, expected):
    [finding] = scan(vendor.partition("-")[0], rated(vendor, cvss, word)).findings
    assert (finding.severity, finding.score) == expected


@pytest.mark.parametrize("field", ["related", "upstream"])
@pytest.mark.parametrize(
    ("vendor", "ecosystem", "bulletin"),
    [("debian", "Debian:12", "DSA-1-1"), ("ubuntu", "Ubuntu:24.04:LTS", "USN-1-1")],
)
def test_a_bulletin_and_its_flaw_are_one_finding(scan, vendor, ecosystem, bulletin, field):
    own = f"{vendor.upper()}-CVE-2024-1"
    notice = record(bulletin, "glibc", "9", ecosystem=ecosystem, **{field: ["CVE-2024-1", own]})
    flaw = record(own, "glibc", "9", ecosystem=ecosystem, cvss=MEDIUM, **{field: ["CVE-2024-1"]})
    assert [(f.id, f.aliases) for f in scan(vendor, notice).findings] == [(bulletin, ("CVE-2024-1",))]
    assert [(f.id, f.severity) for f in scan(vendor, notice, flaw).findings] == [(own, "medium")]


def test_a_release_that_gets_no_more_advisories_is_not_clean(scan):
    published = {"10": "2022-06-30", "11": "2023-11-01", "12": "2024-01-01"}
    records = [
        record(f"D-{release}", "other", ecosystem=f"Debian:{release}", published=f"{day}T00:00:00Z")
        for release, day in published.items()
    ]
    [gap] = system_gaps(scan("debian", *records, release="10"))
    assert gap.startswith("flaws in Debian:10 after 2022-06-30")
    assert system_gaps(scan("debian", *records, release="11")) == []


def test_another_package_managers_packages_are_not_checked(scan):
    report = scan(
        "debian", record("D-1", "other", ecosystem="Debian:12"), files={"lib/apk/db/installed": APK}
    )
    assert [package.name for package in report.checked] == ["glibc"]
    assert system_gaps(report) == ["openssl 3.1.4-r5 (system): no advisory data describes this build"]


def test_a_bases_python_package_is_left_to_the_distribution_that_installed_it(tmp_path):
    site = "usr/lib/python3/dist-packages"
    files = {
        "etc/os-release": "ID=debian\nVERSION_ID=12\n",
        "var/lib/dpkg/status": "Package: python3-a\nVersion: 1-1\n",
        "var/lib/dpkg/info/python3-a.list": f"/{site}/a-1.dist-info/METADATA\n",
        **{f"{site}/{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n" for name in "ab"},
    }

    def listed(**changes):
        inventory, root = Inventory("test"), write_tree(tmp_path, {**files, **changes})
        _inventory.add_base(inventory, image.Base("", "", "", {}, (f"/{site}",)), root)
        return [package.name for package in inventory.packages]

    assert listed() == ["b"]
    assert listed(**{"etc/os-release": "ID=unknown\n"}) == ["a", "b"]


def test_the_git_export_does_not_cover_pypi(scan_text):
    with_commits = record("PYSEC-1", "other")
    with_commits["affected"][0]["ranges"].append(COMMITS)
    only_commits = {**record("CVE-1", ""), "affected": [{"ranges": [COMMITS]}]}
    assert scan_text("a==1\n", with_commits).status == "clean"
    assert scan_text("a==1\n", with_commits, only_commits).status == "incomplete"
    assert scan_text("a==1\n", with_commits, only_commits, record("GHSA-1", "other")).status == "clean"
