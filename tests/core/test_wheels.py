"""What `make wheels` builds is fit for PyPI, and each file works wherever its name says that it does."""

import email
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import hutch
from support import CACHE, ROOT
from support.wheels import AARCH64, CLIENT, UV, X86_64, Installed, built_wheel, conda_python, output

pytestmark = pytest.mark.slow

MAIN_JOB = Path(__file__).with_name("main_job.py").read_text()
INFO = f"hutch-{hutch.__version__}.dist-info"
PYTHONS = [*(f"python=3.{minor}" for minor in range(10, 15)), "python-freethreading=3.14"]
BYTECODE = "import glob; print(*glob.glob('/hutch/agent/_hutch/__pycache__/agent.*'))"


def metadata(platform, name="METADATA"):
    return email.message_from_bytes(zipfile.ZipFile(built_wheel(platform)).read(f"{INFO}/{name}"))


@pytest.mark.parametrize("platform", [X86_64, AARCH64])
def test_auditwheel_agrees_with_the_tag(platform):
    report = json.loads(output(sys.executable, "-m", "auditwheel", "show", "--json", built_wheel(platform)))
    assert (report["overall_tag"], report["external_libs"]) == (platform, {})
    assert metadata(platform, "WHEEL").get_all("Tag") == [f"py3-none-{platform}"]


@pytest.mark.parametrize(
    ("tag", "complaint"),
    [("manylinux_2_17_x86_64", f"is {X86_64}, not"), (AARCH64, "aarch64")],
)
def test_a_wheel_that_does_not_fit_its_tag_is_not_written(tmp_path, tag, complaint):
    wanted = tmp_path / built_wheel(X86_64).name.replace(X86_64, tag)
    [built] = ROOT.glob("build/wheels/x86_64.out/*.whl")
    command = [
        sys.executable,
        ROOT / "packaging/wheels/finish.py",
        built,
        wanted,
        "--sources",
        CACHE / "wheels/sources",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, complaint in done.stderr, wanted.exists()) == (1, True, False), done.stderr


@pytest.mark.parametrize("platform", [X86_64, AARCH64])
def test_the_licences_of_the_linked_libraries_are_in_it(platform):
    wheel = zipfile.ZipFile(built_wheel(platform))
    texts = {
        name: wheel.read(f"{INFO}/licenses/{name}") for name in metadata(platform).get_all("License-File")
    }
    assert texts.pop("LICENSE") == (ROOT / "LICENSE").read_bytes()
    holders = {"libevent": b"Niels Provos", "jansson": b"Petri Lehtinen", "llhttp": b"Fedor Indutny"}
    assert {name.split("/")[0] for name, text in texts.items() if holders[name.split("/")[0]] in text} == {
        *holders
    }


def test_the_wheels_hold_the_same_files_except_for_the_program():
    x86_64, aarch64, client = (
        {*zipfile.ZipFile(built_wheel(each)).namelist()} for each in (X86_64, AARCH64, CLIENT)
    )
    assert x86_64 == aarch64
    assert "hutch/_hutch" in x86_64 - client and client < x86_64
    assert [name for name in x86_64 if "__pycache__" in name] == []


@pytest.mark.parametrize(
    ("system", "platform"),
    [
        ("x86_64-manylinux_2_28", X86_64),
        ("aarch64-manylinux_2_39", AARCH64),
        ("aarch64-apple-darwin", CLIENT),
        ("x86_64-pc-windows-msvc", CLIENT),
        ("x86_64-unknown-linux-musl", CLIENT),
    ],
)
def test_an_installer_picks_the_right_wheel(tmp_path, system, platform):
    [folder] = {built_wheel(each).parent for each in (X86_64, AARCH64, CLIENT)}
    where = ["--no-index", "--find-links", folder, "--python-platform", system, "--target", tmp_path]
    output(*UV, "pip", "install", "--quiet", "--no-cache", "--no-deps", *where, f"hutch=={hutch.__version__}")
    assert f"Tag: py3-none-{platform}" in (tmp_path / INFO / "WHEEL").read_text().splitlines()


@pytest.mark.parametrize("package", PYTHONS)
def test_the_same_file_does_its_main_job_on_each_python(tmp_path, package):
    version = package.partition("=")[2]
    installed = Installed(tmp_path, built_wheel(X86_64), conda_python(package))
    assert installed.python(MAIN_JOB).split()[1] == version
    [bytecode] = installed.hutch("run", "-c", BYTECODE).split()
    assert bytecode.endswith(f".cpython-{version.replace('.', '')}.pyc")


def test_it_does_its_main_job_on_glibc_2_28(tmp_path):
    python = conda_python("python=3.12")
    installed = Installed(tmp_path, built_wheel(X86_64), python)
    old = CACHE / "wheels/system/glibc/x86_64-conda-linux-gnu/sysroot"
    root = ["bwrap", "--die-with-parent", "--perms", "1777", "--tmpfs", "/tmp", "--dev-bind", "/dev", "/dev"]
    for name in ("lib64", "usr", "etc"):
        root += ["--ro-bind", old / name, f"/{name}"]
    for above in reversed(python.parents[2:]):  # or bwrap would make them private to root
        root += ["--dir", above]
    for path in ("/proc", "/sys", python.parents[1], tmp_path):
        root += ["--bind", path, path]
    assert installed.python(MAIN_JOB, prefix=root).split()[2:] == ["glibc", "2.28"]


def test_the_program_passes_on_no_descriptor_that_it_inherited(tmp_path):
    """glibc 2.28 cannot close them all in one step, so the wheel has code of its own for this."""
    installed = Installed(tmp_path, built_wheel(X86_64))
    (shim := tmp_path / "shim").write_text(
        f'#!/bin/sh\nls -l /proc/$$/fd >{tmp_path}/seen\nexec /usr/bin/python3 "$@"\n'
    )
    shim.chmod(0o755)
    with open(tmp_path / "decoy", "w") as decoy:
        command = [installed.program, "run", "--python", shim, "-c", "print(42)"]
        high = os.dup2(decoy.fileno(), 900)
        try:
            assert output(*command, pass_fds=[decoy.fileno(), high]) == "42\n"
        finally:
            os.close(high)
    seen = (tmp_path / "seen").read_text()
    assert "/dev/null" in seen and "decoy" not in seen


def test_its_helper_loads_on_musl_too():
    """For Alpine's images. The headers of an old glibc choose other symbols than this machine's do."""
    built_wheel(X86_64)
    command = ["/lib/ld-musl-x86_64.so.1", "--list", ROOT / "build/wheels/x86_64/guest/_native.so"]
    complaints = subprocess.run(command, capture_output=True, text=True, check=False).stderr.splitlines()
    assert any("PyModuleDef_Init" in line for line in complaints)
    assert [line for line in complaints if ": Py" not in line and ": _Py" not in line] == []
