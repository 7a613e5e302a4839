"""The aarch64 wheel, on an emulated machine. `make aarch64` runs all the quick containment tests there."""

import errno
import os
import re
import shutil

import pytest

from support import ROOT
from support.wheels import AARCH64 as PLATFORM
from support.wheels import built_wheel

from . import aarch64

pytestmark = pytest.mark.slow

AARCH64, ARM, X86_64 = 0xC00000B7, 0x40000028, 0xC000003E
OPENAT, PTRACE, PRCTL, SOCKET, CLONE, IO_URING_SETUP = 56, 117, 167, 198, 220, 425
PR_SVE_SET_VL, PR_SVE_GET_VL, PR_SME_SET_VL, PR_SME_GET_VL = 50, 51, 63, 64
ALLOW, REFUSE = 0x7FFF0000, 0x00050000

# What the architecture could change: the numbers of calls, and how a cell is entered, measured and ended.
SAMPLE = [
    "tests/containment/test_system_calls.py",
    "tests/containment/test_host.py",
    "tests/containment/test_listeners.py",
    "tests/containment/test_exhaustion.py",
    "-k",
    "container",
]


@pytest.fixture(scope="module")
def machine():
    if os.geteuid() != 0:
        pytest.skip("only root can set up the other hosts")
    for program in ("qemu-system-aarch64", "mmdebstrap"):
        if not shutil.which(program):
            pytest.skip(f"{program} is missing: see requirements/aarch64.apt")
    with aarch64.boot() as booted:
        yield booted


def printed(machine, *command):
    done = aarch64.run(machine, *command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_does_its_main_job_for_an_ordinary_user(machine):
    as_tester = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "env", "HOME=/home/tester"]
    facts = printed(machine, *as_tester, "python", "tests/core/main_job.py").split()
    assert facts[:2] == ["aarch64", "3.13"]


def test_a_sample_of_the_containment_tests(machine):
    done = aarch64.run_pytest(machine, *SAMPLE, "--no-skips")
    assert done.returncode == 0, done.stdout + done.stderr


def test_checkpoints(machine):
    assert printed(machine, "python", "tests/checkpoints/main_job.py") == "memory_limit True 1\n"


def test_numpy_works_and_can_ask_for_the_vector_length(machine):
    code = f"""if True:
        import ctypes, numpy
        ones = numpy.ones((40, 40))
        print(ctypes.CDLL(None).prctl({PR_SVE_GET_VL}, 0, 0, 0, 0), (ones @ ones).sum())
    """
    assert printed(machine, "hutch", "run", "--site-packages", "--timeout=300", "-c", code) == "32 64000.0\n"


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


def test_the_filter_judges_by_the_numbers_of_aarch64():
    """The emulated machine has no SME, and runs no 32-bit program."""
    built_wheel(PLATFORM)
    source = (ROOT / "build/wheels/aarch64/src/confine/filter_programs.c").read_text()
    text = source.partition("[FILTER_FRESH] =")[2].partition("} },")[0]
    program = [tuple(map(int, op)) for op in re.findall(r"{ (\d+), (\d+), (\d+), (\d+)u }", text)]
    assert evaluate(program, AARCH64, OPENAT) == ALLOW
    assert evaluate(program, AARCH64, PTRACE) == REFUSE | errno.EPERM
    assert evaluate(program, AARCH64, IO_URING_SETUP) == REFUSE | errno.ENOSYS
    assert evaluate(program, AARCH64, CLONE, 0x11) == ALLOW
    assert evaluate(program, AARCH64, CLONE, 0x10000011) == REFUSE | errno.EPERM
    assert evaluate(program, AARCH64, SOCKET, 1) == ALLOW
    assert evaluate(program, AARCH64, SOCKET, 40) == REFUSE | errno.EAFNOSUPPORT
    for get, set_ in ((PR_SVE_GET_VL, PR_SVE_SET_VL), (PR_SME_GET_VL, PR_SME_SET_VL)):
        assert evaluate(program, AARCH64, PRCTL, get) == ALLOW
        assert evaluate(program, AARCH64, PRCTL, set_) == REFUSE | errno.EINVAL
    for foreign in (ARM, X86_64):
        assert evaluate(program, foreign, OPENAT) == REFUSE | errno.ENOSYS
