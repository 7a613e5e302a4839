"""Images of real packages, from the package index that this machine is set up for."""

import subprocess

import pytest

import hutch
from hutch import image
from image.rootfs import can_be_made, debian_rootfs
from support.images import export, record, wheel

pytestmark = pytest.mark.slow

ANALYSIS = """
import glob, os
print(len(glob.glob(os.path.expanduser("~/.cache/matplotlib/fontlist-*.json"))))
import pandas
totals = pandas.read_csv("sales.csv").groupby("region").amount.sum()
print(totals.to_json())
totals.plot.bar().figure.savefig("chart.png")
"""


def test_pandas_and_matplotlib_analyse_a_csv():
    built = image.build("data", ["pandas", "matplotlib"], preload=["pandas"])
    with hutch.Sandbox(image="data", timeout=120) as box:
        result = box.run(ANALYSIS, files={"sales.csv": "region,amount\nnorth,3\nsouth,4\nnorth,5\n"})
    assert result.stdout == '1\n{"north":8,"south":4}\n', result.stderr
    assert result.files["chart.png"].startswith(b"\x89PNG")
    assert result.sandbox.image_digest == built.digest
    assert image.verify("data") == []


@pytest.fixture(scope="module")
def rootfs():
    if not can_be_made():
        pytest.skip("making a root file system needs root and debootstrap")
    return debian_rootfs()


def test_an_image_on_a_debootstrap_rootfs(rootfs, wheels, tmp_path):
    wheel(wheels, "a", "1")
    built = image.build("deb", ["a"], rootfs=rootfs)
    code = "import a, os, sys; print(a.VERSION, sys.base_prefix, os.path.exists('/usr/bin/gcc'))"
    with hutch.Sandbox(image="deb") as box:
        assert box.run(code).stdout == "1 /usr False\n"
    assert built.rootfs == str(rootfs.resolve())

    fixes = {"glibc": "99", "python3.11": "99", "bash": "0.1", "git": "9:9"}
    db = export(
        tmp_path / "osv.zip", *(record(f"D-{n}", n, fix, ecosystem="Debian:12") for n, fix in fixes.items())
    )
    report = image.scan("deb", db=db)
    assert {(f.package.kind, f.id) for f in report.findings} == {
        ("system", "D-glibc"),
        ("interpreter", "D-python3.11"),
    }
    query = [
        "dpkg-query",
        f"--admindir={rootfs}/var/lib/dpkg",
        "-W",
        "-f",
        "${source:Package} ${source:Version}\n",
    ]
    listed = {f"{p.name} {p.version}" for p in report.checked if p.kind != "kernel"}
    assert listed == set(subprocess.check_output(query, text=True).splitlines())
    with pytest.raises(image.PolicyError, match=r"glibc .* \(system\): D-glibc \(unrated\), fixed in 99"):
        image.build("deb", ["a"], rootfs=rootfs, db=db)
