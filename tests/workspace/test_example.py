import os
import subprocess
import sys

import pytest

from support import ROOT, cli

CHECK = "import inflection; assert inflection.camelize('', False) == ''"


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_the_example_fixes_a_real_project(tmp_path):
    def python(*arguments, cwd=tmp_path):
        command = [sys.executable, "-B", *arguments]
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)

    env, project = {**os.environ, "HUTCH_HOME": str(tmp_path / "home")}, tmp_path / "inflection-0.5.1"
    fetched = python("-m", "pip", "download", "--no-deps", "--no-binary", "inflection", "inflection==0.5.1")
    assert fetched.returncode == 0, fetched.stderr
    subprocess.run(["tar", "xf", "inflection-0.5.1.tar.gz"], cwd=tmp_path, check=True)
    built = cli("image", "build", "dev", "pytest", env=env, timeout=600)
    assert built.returncode == 0, built.stderr
    before = sorted(project.rglob("*"))
    assert "IndexError" in python("-c", CHECK, cwd=project).stderr

    done = python(ROOT / "examples/fix_a_bug.py", project)
    assert done.returncode == 0, done.stderr
    assert "1 failed" in done.stdout and "+        return string[:1].lower()" in done.stdout
    assert python("-c", CHECK, cwd=project).returncode == 0
    assert sorted(project.rglob("*")) == before
