"""One build serves every interpreter."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hutch
from core.test_ordinary_programs import CASES
from support import CACHE

PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
INSTALLED = ["/usr/bin/python3", *sorted(map(str, PYENV.glob("versions/3.[1-9][0-9]*/bin/python")))]
CONDA = ["python=3.10", "python=3.14", "python-freethreading=3.14"]
TIDY = """
import errno, os
def error(remove, *args, **kwargs):
    try:
        remove(*args, **kwargs)
    except OSError as raised:
        return errno.errorcode[raised.errno]
etc = os.open("/etc", os.O_RDONLY)
for name in ("absent", "hosts"):
    path = f"/etc/{name}"
    print(error(os.unlink, path), error(os.rmdir, path), error(os.unlink, name, dir_fd=etc))
"""


def check(python, names):
    version = subprocess.check_output([python, "-c", "import sys; print(sys.version.split()[0])"], text=True)
    with hutch.Sandbox(python=python) as box, box.session() as session:
        assert box.info.python == version.strip()
        for case in (CASES[name] for name in names):
            result = box.run(case["code"], **case.get("options", {}))
            assert (result.status, result.stdout) == (
                case.get("status", "ok"),
                case.get("stdout", result.stdout),
            ), result
        assert box.run("import traceback; print(len(traceback.extract_stack()))").stdout == "1\n"
        assert box.run("f = open('a', 'w'); f.write('x')").files == {"a": b"x"}
        assert box.run(TIDY).stdout == "ENOENT ENOENT ENOENT\nEROFS EROFS EROFS\n"
        assert session.run("x = 2\n{'a': x}").value == {"a": 2}


@pytest.mark.parametrize("python", INSTALLED)
def test_installed_interpreters(python):
    check(python, ["starts-its-own-interpreter-and-a-shell", "traceback-shows-the-line-and-only-the-guest"])


def conda_python(package):
    prefix = CACHE / package.replace("=", "-")
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    if not (prefix / "bin/python").exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True
        )
    return prefix / "bin/python"


@pytest.mark.slow
@pytest.mark.parametrize("package", CONDA)
def test_conda_interpreters(package):
    check(conda_python(package), CASES)


@pytest.mark.parametrize(
    "maker",
    [
        [sys.executable, "-m", "venv", "--without-pip"],
        [sys.executable, "-m", "venv", "--without-pip", "--copies"],
        [sys.executable, "-m", "uv", "venv", "--quiet", "--python", sys.executable],
    ],
    ids=["venv", "copies", "uv"],
)
def test_a_virtual_environment_shows_its_packages_and_nothing_beside_them(tmp_path, maker):
    subprocess.run([*maker, tmp_path / "env"], check=True)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "mine.py").write_text("")
    (packages / "app.pth").write_text(str(tmp_path))
    (tmp_path / "settings.py").write_text("")
    with hutch.Sandbox(python=tmp_path / "env/bin/python", site_packages=True) as box:
        assert box.run("import mine, os; exit(os.system('python -c \"import mine\"'))").ok
        assert box.run("import settings").error.type == "ModuleNotFoundError"


def test_the_agent_s_helper_loads_on_a_rootfs_with_glibc_2_28(box):
    helper = box.run("import _hutch._native as n, shutil; shutil.copy(n.__file__, 'copy')").files["copy"]
    assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", helper))) <= 28


def test_a_shim_is_followed(tmp_path):
    (shim := tmp_path / "python").write_text('#!/bin/sh\nexec /usr/bin/python3 "$@"\n')
    shim.chmod(0o755)
    assert hutch.run("import sys; print(sys.prefix)", python=shim).stdout == "/usr\n"


def test_an_interpreter_in_a_folder_that_cells_cover(tmp_path):
    real = Path("/usr/bin/python3").resolve()
    (tmp_path / "bin").mkdir()
    shutil.copy(real, tmp_path / "bin")
    shutil.copytree(
        f"/usr/lib/{real.name}",
        tmp_path / "lib" / real.name,
        True,
        shutil.ignore_patterns("test", "config-*"),
    )
    result = hutch.run(
        "import json; print(json.__file__); open('/tmp/a', 'w')", python=tmp_path / "bin" / real.name
    )
    assert (result.status, result.stdout.startswith(str(tmp_path))) == ("ok", True)
