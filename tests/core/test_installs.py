"""Each way of installing works from outside the checkout."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from server.serving import ALICE, Server
from support import ROOT
from support.images import export, record, wheel

pytestmark = pytest.mark.slow
UV = [sys.executable, "-m", "uv", "--quiet", "--native-tls"]


def output(*command, **keywords):
    keywords.setdefault("input", "")
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **keywords).stdout


class Installed:
    """A new environment and an empty HUTCH_HOME, with nothing of the checkout on any path."""

    def __init__(self, folder, requirement):
        output(*UV, "venv", "--python", sys.executable, folder / "env")
        output(*UV, "pip", "install", "--python", folder / "env", f"hutch[mcp] @ {requirement}")
        self.folder, self.program = folder, folder / "env/bin/hutch"
        path = [each for each in os.get_exec_path() if not each.startswith(str(ROOT))]
        self.env = {**os.environ, "PATH": ":".join(path), "HUTCH_HOME": str(folder / "home")}
        self.env.pop("PYTHONPATH", None)

    def hutch(self, *arguments, text=""):
        return output(self.program, *arguments, input=text, cwd=self.folder, env=self.env)

    def python(self, code):
        return output(self.folder / "env/bin/python", "-c", code, cwd=self.folder, env=self.env)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "git":
        return Installed(folder, f"git+file://{ROOT}")
    output(*UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return Installed(folder, next(folder.glob("*.whl")).as_uri())


def test_the_command_is_native_and_needs_no_library_but_libc(installed):
    listing = output("readelf", "-d", installed.program).splitlines()
    needed = [line.split()[-1] for line in listing if "NEEDED" in line]
    assert [name for name in needed if "ld-linux" not in name] == ["[libc.so.6]"]


@pytest.mark.parametrize("isolation", ["container", "gvisor", "microvm", "wasm"])
def test_each_tier(installed, isolation):
    if isolation != "container":
        installed.hutch("setup", isolation)
    flags = ["--isolation", isolation, "--emulate", "--timeout=300"]
    assert installed.hutch("run", *flags, "-c", "print(6 * 7)") == "42\n"
    run = f"hutch.run('print(1)', isolation={isolation!r}, emulate=True, timeout=300)"
    assert installed.python(f"import hutch; r = {run}; print(r.sandbox.isolation, r.stdout)").split() == [
        isolation,
        "1",
    ]


def test_doctor_repl_batch_and_generate(installed):
    assert "seccomp" in installed.hutch("doctor")
    assert installed.hutch("repl", text="x = 6\nx * 7\n") == "42\n"
    (installed.folder / "tasks.jsonl").write_text('{"id": 1, "code": "print(42)"}\n')
    assert json.loads(installed.hutch("batch", "tasks.jsonl"))["stdout"] == "42\n"
    assert ".TH HUTCH" in installed.hutch("generate", "man")


def test_image(installed):
    package = wheel(installed.folder / "wheels", "tiny", "1.0", {"tiny.py": "answer = 42"})
    db = export(installed.folder / "osv.zip", record("TEST-1", "tiny", "0.5"))
    installed.hutch("image", "build", "small", package, "--db", db)
    assert installed.hutch("run", "--image=small", "-c", "import tiny; print(tiny.answer)") == "42\n"
    installed.hutch("image", "verify", "small")
    assert json.loads(installed.hutch("image", "scan", "small", "--db", db, "--json"))["findings"] == []
    assert "tiny" in installed.hutch("image", "sbom", "small")


def test_serve(installed):
    with Server(installed.folder, program=installed.program) as server:
        ask = f"import hutch; print(hutch.connect({server.url!r}, {ALICE!r}).run('print(42)').stdout)"
        assert installed.python(ask) == "42\n\n"


def test_mcp(installed):
    async def ask():
        how = StdioServerParameters(command=str(installed.program), args=["mcp"], cwd=installed.folder)
        async with Client(how) as client:
            return await client.call_tool("run_python", {"code": "6 * 7"})

    assert asyncio.run(ask()).content[0].text.endswith("42")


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
