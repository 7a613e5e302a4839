"""The wheels that `make wheels` builds, and the interpreters that they are tried on."""

import os
import shutil
import subprocess
import sys

import pytest

import hutch

from . import ROOT, cache_folder

# Builds use every core, so they give way to the test that runs beside them.
UV = ["nice", sys.executable, "-m", "uv", "--system-certs"]
X86_64, AARCH64, CLIENT = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "any"


def output(*command, **keywords):
    keywords.setdefault("input", "")
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **keywords).stdout


def _need_micromamba():
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")


def conda_prefix(package):
    _need_micromamba()
    with cache_folder(package.replace("=", "-")) as prefix:
        if not any(prefix.glob("conda-meta/*.json")):
            output("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package)
    return prefix


def conda_python(package):
    return conda_prefix(package) / "bin/python"


def built_wheel(platform):
    path = f"dist/hutch-{hutch.__version__}-py3-none-{platform}.whl"
    if platform != CLIENT:
        for minor in range(10, 15):  # make would fetch them too, but without the lock that other tests take
            conda_prefix(f"python=3.{minor}")
    with cache_folder("wheels"):
        output("nice", "make", "-C", ROOT, path)
    return ROOT / path


class Installed:
    """A new environment and an empty HUTCH_HOME, with nothing of the checkout on any path."""

    def __init__(self, folder, requirement, python=sys.executable):
        output(*UV, "venv", "--quiet", "--python", python, folder / "env")
        output(*UV, "pip", "install", "--quiet", "--python", folder / "env", requirement)
        self.folder, self.program = folder, folder / "env/bin/hutch"
        path = [each for each in os.get_exec_path() if not each.startswith(str(ROOT))]
        self.env = {**os.environ, "PATH": ":".join(path), "HUTCH_HOME": str(folder / "home")}
        self.env.pop("PYTHONPATH", None)

    def hutch(self, *arguments, text=""):
        return output(self.program, *arguments, input=text, cwd=self.folder, env=self.env)

    def python(self, code, *arguments, prefix=()):
        command = [*prefix, self.folder / "env/bin/python", "-c", code, *arguments]
        return output(*command, cwd=self.folder, env=self.env)
