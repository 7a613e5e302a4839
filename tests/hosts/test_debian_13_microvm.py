"""The microvm tier with Debian 13's QEMU, kernel and Python, in a container of that system."""

import json

import pytest

from .oci import Container

pytestmark = pytest.mark.slow

PROGRAM = """
import json, hutch
with hutch.Sandbox(isolation="microvm", emulate=True, timeout=300, concurrency=1) as box:
    result = box.run("import os; print(os.uname().release, open('a').read())", files={"a": "42"})
    hog = box.run("kept = b'x' * (96 << 20)", memory="32m")
print(json.dumps([result.stdout, result.sandbox.layers, hog.status]))
"""
SCRIPT = """
export HUTCH_MICROVM_KVM=0
hutch setup microvm --package /usr/src/linux-image.deb
python -c "$1"
"""


def test_it_boots_and_confines(lab):
    done = lab.crun(Container(), ["sh", "-ec", SCRIPT, "sh", PROGRAM])
    assert done.returncode == 0, done.stderr
    set_up, *_, answer = done.stdout.splitlines()
    assert "Linux 6.12" in set_up and "QEMU 10." in set_up
    printed, layers, hog = json.loads(answer)
    assert printed.startswith("6.12") and printed.endswith(" 42\n")
    assert {"microvm", "emulation", "confined_vmm", "cgroup"} <= set(layers)
    assert hog == "memory_limit"
