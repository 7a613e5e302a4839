import os
import platform
import shutil
import subprocess
import sys
import types
import venv

import pytest

from hutch import image
from hutch._tiers import Component
from hutch.image import _inventory, _root, _system
from hutch.image._match import Inventory
from support.images import HIGH, export, found, record, write_tree

STATUS = """\
Package: libssl3
Status: install ok installed
Architecture: amd64
Source: openssl
Version: 3.0.11-1~deb12u2
Description: a library
 Version: 99

Package: openssl
Status: hold ok installed
Version: 3.0.11-1~deb12u2

Package: zlib1g
Status: install ok unpacked
Source: zlib (1:1.2.13-1)
Version: 1:1.2.13-1+b7

Package: gone
Status: deinstall ok config-files
Version: 1

Package: python3.11-minimal
Status: install ok installed
Source: python3.11
Version: 3.11.2-6

Package: linux-image-6.1.0-18-amd64
Status: install ok installed
Source: linux-signed-amd64 (6.1.76+1)
Version: 6.1.76-1
"""


def debian(id, name, fixed=None, release="12", **extra):
    return record(id, name, fixed, ecosystem=f"Debian:{release}", **extra)


@pytest.fixture
def root(tmp_path):
    files = {
        "usr/lib/os-release": 'ID=debian\nVERSION_ID="12"\n',
        "var/lib/dpkg/status": STATUS,
        "var/lib/dpkg/info/python3.11-minimal.list": "/usr\n/usr/bin\n/usr/bin/python3.11\n",
        "var/lib/dpkg/info/linux-image-6.1.0-18-amd64.list": "/boot/vmlinuz-6.1.0-18-amd64\n",
        "usr/bin/python3.11": "",
    }
    folder = write_tree(tmp_path / "root", files)
    (folder / "usr/bin/python3").symlink_to("/usr/bin/python3.11")
    return folder


def test_debian_is_matched_by_source_package_and_release(tmp_path, root):
    db = export(
        tmp_path / "debian.zip",
        debian("D-1", "openssl", "3.0.11-1"),
        debian("D-2", "openssl", "3.0.11-1~deb12u2"),
        debian("D-3", "openssl", "9", release="11"),
        debian("D-4", "libssl3"),
        debian("D-5", "zlib", "1:1.2.13-1+b1"),
        debian("D-6", "zlib", "1.3"),
        debian("D-7", "gone"),
        debian("D-8", "python3.11", "3.11.2-6+deb12u2"),
    )
    report = image.scan(rootfs=root, db=db)
    assert [(f.package.kind, f.id, f.package.binaries) for f in report.findings] == [
        ("system", "D-1", ("libssl3", "openssl")),
        ("system", "D-5", ("zlib1g",)),
        ("interpreter", "D-8", ("python3.11-minimal",)),
    ]
    assert (
        report.findings[0].package.purl
        == "pkg:deb/debian/openssl@3.0.11-1~deb12u2?arch=source&distro=debian-12"
    )


def test_a_bulletin_is_reported_only_for_flaws_without_their_own_record(tmp_path, root):
    db = export(
        tmp_path / "debian.zip",
        debian("DEBIAN-CVE-1", "zlib", "2:1", upstream=["CVE-1"], cvss=HIGH),
        debian("DEBIAN-CVE-2", "zlib", "2:1", upstream=["CVE-2"]),
        debian("DSA-1", "zlib", "2:1", upstream=["CVE-1", "CVE-2"]),
        debian("DSA-2", "zlib", "2:1", upstream=["CVE-2", "CVE-3"]),
    )
    findings = image.scan(rootfs=root, db=db).findings
    assert [(f.id, f.aliases) for f in findings] == [
        ("DEBIAN-CVE-1", ("CVE-1",)),
        ("DEBIAN-CVE-2", ("CVE-2",)),
        ("DSA-2", ()),
    ]


def test_data_for_another_release_checks_nothing(tmp_path, root):
    report = image.scan(rootfs=root, db=export(tmp_path / "d.zip", debian("D-1", "zlib", release="11")))
    assert report.checked == ()
    assert "zlib 1:1.2.13-1 (system): no advisory data for Debian:12" in report.to_table()


def test_ubuntu_pro_records_apply_and_fips_ones_do_not(tmp_path, root):
    write_tree(root, {"etc/os-release": "ID=ubuntu\nVERSION_ID='22.04'\n"})
    names = ["Ubuntu:22.04:LTS", "Ubuntu:Pro:22.04:LTS", "Ubuntu:Pro:FIPS:22.04:LTS"]
    db = export(
        tmp_path / "u.zip", *(record(f"U-{n}", "zlib", ecosystem=name) for n, name in enumerate(names))
    )
    assert [finding.id for finding in image.scan(rootfs=root, db=db).findings] == ["U-0", "U-1"]


def test_alpine_with_an_interpreter_that_no_package_owns(tmp_path):
    files = {
        "etc/os-release": "ID=alpine\nVERSION_ID=3.19.1\n",
        "lib/apk/db/installed": "P:libcrypto3\nV:3.1.4-r5\no:openssl\nF:lib\nR:c.so\n\nP:musl\nV:1.2-r10\n",
        "usr/local/bin/python3.12": "",
        "usr/local/include/python3.12/patchlevel.h": '#define PY_VERSION      "3.12.1"\n',
        "usr/local/lib/python3.12/site-packages/pip-23.0.dist-info/METADATA": "Name: pip\nVersion: 23.0\n",
    }
    db = export(
        tmp_path / "a.zip",
        record("A-1", "openssl", "3.1.4-r10", ecosystem="Alpine:v3.19"),
        record("A-2", "musl", "1.2-r9", ecosystem="Alpine:v3.19"),
        record("BIT-1", "python", "3.12.2", ecosystem="Bitnami"),
        record("P-1", "pip", "23.3"),
    )
    root = write_tree(tmp_path / "root", files)
    report = image.scan(rootfs=root, python="/usr/local/bin/python3.12", site_packages=True, db=db)
    assert found(report) == {
        ("openssl", "A-1", "3.1.4-r10"),
        ("cpython", "BIT-1", "3.12.2"),
        ("pip", "P-1", "23.3"),
    }


def test_a_root_without_records_is_not_clean(tmp_path):
    report = image.scan(rootfs=write_tree(tmp_path / "bare", {"etc/motd": ""}))
    assert {gap.kind for gap in report.not_checked} == {"system", "interpreter", "kernel"}


def test_links_and_fifos_in_a_root_lead_nowhere(tmp_path):
    decoy = write_tree(tmp_path, {"decoy": "outside", "root/decoy": "inside"}) / "decoy"
    root = tmp_path / "root"
    for name, target in {"absolute": decoy, "up": "../../decoy", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "fifo")
    assert (root / "absolute").read_text() == "outside"
    assert [_root.read(root, name) for name in ("absolute", "up", "loop", "fifo")] == [
        None,
        "inside",
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("6.1.0-18-amd64", ("6.1.76-1", "Debian:12")),
        ("6.6.12-custom", ("6.6.12", "upstream")),
        ("6.8.0-31-generic", ("6.8.0-31-generic", None)),
    ],
)
def test_the_kernel_is_known_by_its_package_or_an_honest_version(root, release, expected):
    inventory = Inventory("test")
    _inventory.add_kernel(inventory, _system.System(root), release)
    assert [(p.name, p.version, p.ecosystem) for p in inventory.packages] == [("linux", *expected)]


def test_cpython_by_tag(tmp_path, monkeypatch):
    monkeypatch.setattr(_root, "HOST", tmp_path)  # A host on which no package owns the interpreter.
    span = {"type": "GIT", "repo": "https://github.com/python/cpython", "events": [{"introduced": "0"}]}
    tags = {"PSF-1": f"v{platform.python_version()}", "PSF-2": "v2.7.1"}
    records = [
        {**record(id, ""), "affected": [{"ranges": [span], "versions": [tag]}]} for id, tag in tags.items()
    ]
    assert found(image.scan(db=export(tmp_path / "git.zip", *records))) == {("cpython", "PSF-1", None)}


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this host has no dpkg")
def test_the_hosts_c_library_is_listed_as_dpkg_lists_it():
    query = ["dpkg-query", "-W", "-f", "${source:Package} ${source:Version}\n", "libc6"]
    expected = subprocess.check_output(query, text=True).splitlines()[0]
    assert expected in [f"{c['name']} {c['version']}" for c in image.sbom()["components"]]


def test_an_environment_is_scanned_without_running_its_code(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python, marker = tmp_path / "env/bin/python", tmp_path / "ran"
    files = {
        "A_b-1.0.dist-info/METADATA": "Name: A_b\nVersion: 1.0\n\nName: other\n",
        "old.egg-info": "Name: old\nVersion: 2\n",
        "tool/_vendor/inner-3.dist-info/METADATA": "Name: inner\nVersion: 3\n",
        "broken-1.dist-info/RECORD": "",
        "tool.libs/libz.so": "",
        "hook.pth": f"import os; open({str(marker)!r}, 'w').close()\n",
    }
    write_tree(next(tmp_path.glob("env/lib/*/site-packages")), files)
    db = export(tmp_path / "osv.zip", *(record(f"X-{name}", name) for name in ("a.b", "old", "inner")))
    report = image.scan(python=python, site_packages=True, db=db)
    assert [finding.package.name for finding in report.findings] == ["a-b", "inner", "old"]
    assert "broken-1.dist-info" in report.to_table()
    assert "1 native file bundled with tool" in report.to_table()
    assert not image.scan(python=python, db=db).findings
    assert not marker.exists()
    subprocess.run([python, "-c", ""], check=True)
    assert marker.exists()


def test_a_tiers_parts_are_scanned_and_listed(tmp_path, root, monkeypatch):
    parts = [
        Component("kernel", "6.1", "/boot/vmlinuz-6.1.0-18-amd64", None),
        Component("pyodide", "0.1.0", None, "pkg:npm/pyodide@0.1.0"),
        Component("linux", "5.1-1", None, "pkg:deb/debian/linux-image-cloud@5.1-1?upstream=linux"),
        Component("linux", "5.2.0-3-cloud", None, None),
        Component("mystery", "7", None, None),
    ]
    monkeypatch.setattr(_root, "HOST", root)
    monkeypatch.setitem(sys.modules, "hutch._tiers.wasm", types.SimpleNamespace(components=lambda: parts))
    db = export(
        tmp_path / "osv.zip", debian("D-1", "linux"), record("N-1", "pyodide", "0.2.0", ecosystem="npm")
    )
    report = image.scan(isolation="wasm", db=db)
    findings = {(f.id, f.package.version) for f in report.findings if f.package.kind == "isolation"}
    assert findings == {("D-1", "6.1.76-1"), ("D-1", "5.1-1"), ("N-1", "0.1.0")}
    assert "Not checked: linux 5.2.0-3-cloud, mystery 7 (isolation)" in report.to_table()
    assert {"pyodide", "mystery"} <= {c["name"] for c in image.sbom(isolation="wasm")["components"]}
    parts.clear()
    assert "hutch setup wasm" in image.scan(isolation="wasm").to_table()
