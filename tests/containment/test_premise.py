import runpy
import subprocess
import sys

from support import ROOT, host

EXAMPLE = ROOT / "examples" / "premise.py"


def test_the_escape_reaches_os_and_gets_nothing(tier_box, expect, decoy_file, secret):
    example = runpy.run_path(str(EXAMPLE))
    assert example["under_exec"](decoy_file) == f"reached os, and got: {secret}"
    expect(example["in_sandbox"](tier_box, decoy_file), "reached os, and got: FileNotFoundError")


def test_the_example_runs():
    shown = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    under_exec, in_hutch = shown.splitlines()
    assert under_exec.endswith("reached os, and got: the decoy's secret")
    refusal = "FileNotFoundError" if host.has_namespaces() else "PermissionError"
    assert in_hutch.endswith(f"reached os, and got: {refusal}")
