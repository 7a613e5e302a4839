"""What the regression suite found missing from the guest's view of its interpreter."""

import subprocess
import sys

import hutch

FIND = """
import pathlib, sysconfig
print([path.name for path in pathlib.Path(sysconfig.get_path("stdlib")).glob("*.py") if not path.exists()])
print(pathlib.Path(sysconfig.get_path("include"), "Python.h").exists())
"""


def test_the_standard_library_has_no_broken_link_and_headers_are_shown():
    for python in ("/usr/bin/python3", sys._base_executable):
        outside = subprocess.check_output([python, "-I", "-c", FIND], text=True)
        with hutch.Sandbox(python=python) as box:
            assert box.run(FIND).stdout == outside
