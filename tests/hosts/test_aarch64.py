"""The code compiles for aarch64, and the filter built for it knows that machine's calls."""

import errno
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.slow

# This machine's headers serve for the libraries, since nothing is linked against them.
CROSS_FILE = f"""
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkg-config = 'pkg-config'
python = '{sys.executable}'
[built-in options]
c_args = ['-idirafter', '/usr/include/x86_64-linux-gnu']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""
AARCH64, ARM, X86_64 = 0xC00000B7, 0x40000028, 0xC000003E
OPENAT, PTRACE, SOCKET, CLONE, IO_URING_SETUP = 56, 117, 198, 220, 425
ALLOW, REFUSE = 0x7FFF0000, 0x00050000


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    (folder / "cross.ini").write_text(CROSS_FILE)
    tools = {"PATH": f"{Path(sys.executable).parent}:/usr/bin"}
    settings = ["-Dwerror=true", "-Dstatic_libraries=false", "-Dbuildtype=plain", "-Doptimization=0"]
    subprocess.run(
        ["meson", "setup", "--cross-file=cross.ini", *settings, ".", ROOT], cwd=folder, env=tools, check=True
    )
    objects = re.findall(r"^build (\S+\.o): c_COMPILER ", (folder / "build.ninja").read_text(), re.MULTILINE)
    subprocess.run(["ninja", "-j2", *objects], cwd=folder, env=tools, check=True)
    return folder


def evaluate(program, architecture, number, first_argument=0):
    """The few instructions of classic BPF that a seccomp filter uses."""
    data = {0: number, 4: architecture, 16: first_argument}
    value = at = 0
    while True:
        code, if_true, if_false, k = program[at]
        tests = {0x15: value == k, 0x25: value > k, 0x35: value >= k, 0x45: value & k}
        if code == 0x06:
            return k
        if code in (0x20, 0x54):
            value = data.get(k, 0) if code == 0x20 else value & k
        else:
            at += k if code == 0x05 else if_true if tests[code] else if_false
        at += 1


def test_the_helper_that_guests_load_is_linked_for_aarch64(build):
    header = (build / "guest" / "_native.so").read_bytes()[:20]
    assert (header[:4], int.from_bytes(header[18:], "little")) == (b"\x7fELF", 183)


def test_the_filter_judges_by_the_numbers_of_aarch64(build):
    source = (build / "src" / "jail" / "filter_programs.c").read_text()
    text = source.partition("[FILTER_FRESH] =")[2].partition("} },")[0]
    program = [tuple(map(int, op)) for op in re.findall(r"{ (\d+), (\d+), (\d+), (\d+)u }", text)]
    assert evaluate(program, AARCH64, OPENAT) == ALLOW
    assert evaluate(program, AARCH64, PTRACE) == REFUSE | errno.EPERM
    assert evaluate(program, AARCH64, IO_URING_SETUP) == REFUSE | errno.ENOSYS
    assert evaluate(program, AARCH64, CLONE, 0x11) == ALLOW
    assert evaluate(program, AARCH64, CLONE, 0x10000011) == REFUSE | errno.EPERM
    assert evaluate(program, AARCH64, SOCKET, 1) == ALLOW
    assert evaluate(program, AARCH64, SOCKET, 40) == REFUSE | errno.EAFNOSUPPORT
    for foreign in (ARM, X86_64):
        assert evaluate(program, foreign, OPENAT) == REFUSE | errno.ENOSYS
