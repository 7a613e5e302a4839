"""Each way of installing works from outside the checkout."""

import os
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet", "--native-tls"]


def output(*command, **keywords):
    return subprocess.run(command, check=True, text=True, input="", stdout=subprocess.PIPE, **keywords).stdout


def check_installed(folder, requirement):
    output(*UV, "venv", "--python", sys.executable, folder / "env")
    output(*UV, "pip", "install", "--python", folder / "env", requirement)
    program, python = folder / "env/bin/hutch", folder / "env/bin/python"
    outside = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin", "HUTCH_HOME": str(folder)}}
    assert program.read_bytes().startswith(b"\x7fELF")
    assert output(program, "run", "-c", "print(6 * 7)", **outside) == "42\n"
    assert output(python, "-c", "import hutch; print(hutch.run('print(1)').stdout)", **outside) == "1\n\n"
    for command in ("batch", "image", "mcp", "repl", "serve", "setup"):
        assert "usage" in output(program, command, "--help", **outside).lower()
    return program


def test_a_wheel_needs_no_library_but_libc(tmp_path):
    output(*UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    program = check_installed(tmp_path, next(tmp_path.glob("*.whl")))
    needed = [line.split()[-1] for line in output("readelf", "-d", program).splitlines() if "NEEDED" in line]
    assert [name for name in needed if "ld-linux" not in name] == ["[libc.so.6]"]


def test_a_git_url(tmp_path):
    check_installed(tmp_path, f"git+file://{ROOT}")


def test_the_c_library_through_pkg_config(tmp_path):
    output("make", "-C", ROOT, "install", f"PREFIX={tmp_path}")
    found = {**os.environ, "PKG_CONFIG_PATH": str(next(tmp_path.rglob("hutch.pc")).parent)}
    flags = output("pkg-config", "--cflags", "--libs", "hutch", env=found).split()
    library = next(tmp_path.rglob("libhutch.so"))
    output(
        "cc",
        "-std=c99",
        ROOT / "examples/hello.c",
        "-o",
        tmp_path / "a",
        *flags,
        f"-Wl,-rpath,{library.parent}",
    )
    assert output(tmp_path / "a", env={"PATH": "/usr/bin"}) == "ok: 42\n"
    exported = [line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()]
    assert [name for name in exported if not name.startswith("hutch_")] == []
    assert (tmp_path / "share/man/man1/hutch.1").exists()
