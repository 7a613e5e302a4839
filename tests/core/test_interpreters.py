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
from support import ROOT, host
from support.wheels import conda_prefix, conda_python, output

PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
INSTALLED = ["/usr/bin/python3", *sorted(map(str, PYENV.glob("versions/3.[1-9][0-9]*/bin/python")))]
CONDA = ["python=3.10", "python=3.14", "python-freethreading=3.14"]
TIDY = """
import errno, os, sys
def error(remove, *args, **kwargs):
    try:
        remove(*args, **kwargs)
    except OSError as raised:
        return errno.errorcode[raised.errno]
folder = os.open(sys.argv[1], os.O_RDONLY)
for name in ("absent", "decoy"):
    path = f"{sys.argv[1]}/{name}"
    print(error(os.unlink, path), error(os.rmdir, path), error(os.unlink, name, dir_fd=folder))
"""


def check(python, names, folder):
    (folder / "decoy").touch()
    folder.chmod(0o777)
    version = subprocess.check_output([python, "-c", "import sys; print(sys.version.split()[0])"], text=True)
    with hutch.Sandbox(python=python, mounts={folder: folder}) as box, box.session() as session:
        assert box.info.python == version.strip()
        for case in (CASES[name] for name in names):
            result = box.run(case["code"], **case.get("options", {}))
            assert (result.status, result.stdout) == (
                case.get("status", "ok"),
                case.get("stdout", result.stdout),
            ), result
        assert box.run("import traceback; print(len(traceback.extract_stack()))").stdout == "1\n"
        assert box.run("f = open('a', 'w'); f.write('x')").files == {"a": b"x"}
        refusal = "EROFS" if host.has_namespaces() else "EACCES"
        assert box.run(TIDY, args=[str(folder)]).stdout.split() == ["ENOENT"] * 3 + [refusal] * 3
        assert session.run("x = 2\n{'a': x}").value == {"a": 2}


@pytest.mark.parametrize("python", INSTALLED)
def test_installed_interpreters(python, tmp_path):
    check(
        python,
        ["starts-its-own-interpreter-and-a-shell", "traceback-shows-the-line-and-only-the-guest"],
        tmp_path,
    )


@pytest.mark.slow
@pytest.mark.parametrize("package", CONDA)
def test_conda_interpreters(package, tmp_path):
    check(conda_python(package), CASES, tmp_path)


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


def newest_glibc_needed(library):
    assert b"GLIBC_ABI_" not in library
    return max(map(int, re.findall(rb"GLIBC_2\.(\d+)", library)))


def test_the_agent_s_helper_loads_on_a_rootfs_with_glibc_2_28(box):
    helper = box.run("import _hutch._native as n, shutil; shutil.copy(n.__file__, 'copy')").files["copy"]
    assert newest_glibc_needed(helper) <= 28


@pytest.mark.slow
def test_so_does_a_helper_that_was_built_on_a_new_glibc(tmp_path):
    new = conda_prefix("sysroot_linux-64=2.39")
    output(ROOT / "packaging/wheels/make-compiler.sh", "x86_64", new, new, tmp_path / "tools")
    compiler = [tmp_path / "tools/cc", "-Wl,-z,pack-relative-relocs"]
    source = "#include <stdlib.h>\nlong f(char *text) { return strtol(text, 0, 0); }"
    output(
        *compiler, "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "control", input=source
    )
    assert b"__isoc23_strtol" in (tmp_path / "control").read_bytes()

    # The helper needs none of the libraries, but meson must find them: this machine's will do.
    tools = {"PATH": f"{Path(sys.executable).parent}:/usr/bin"}
    (tmp_path / "libraries.ini").write_text(
        "[properties]\npkg_config_libdir = '/usr/lib/x86_64-linux-gnu/pkgconfig'"
    )
    files = ["--cross-file=tools/meson.ini", "--cross-file=libraries.ini", "-Dstatic_libraries=false"]
    output("meson", "setup", *files, f"-Dc_link_args={compiler[1]}", "build", ROOT, cwd=tmp_path, env=tools)
    helpers = ["guest/_native.so", "guest/gvisor_statx.so"]
    output("nice", "ninja", "-C", "build", *helpers, cwd=tmp_path, env=tools)
    for helper in helpers:
        assert newest_glibc_needed((tmp_path / "build" / helper).read_bytes()) <= 28


def test_a_shim_is_followed(tmp_path):
    (shim := tmp_path / "python").write_text('#!/bin/sh\nexec /usr/bin/python3 "$@"\n')
    shim.chmod(0o755)
    assert hutch.run("import sys; print(sys.base_prefix)", python=shim).stdout == "/usr\n"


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
        "import json, os; print(json.__file__); open(os.getenv('TMPDIR', '/tmp') + '/a', 'w')",
        python=tmp_path / "bin" / real.name,
    )
    assert (result.status, result.stdout.startswith(str(tmp_path))) == ("ok", True)
