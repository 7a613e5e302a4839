"""Each way of installing works from outside the checkout."""

import asyncio
import json
import os

import pytest
from mcp import Client, StdioServerParameters

from server.serving import ALICE, Server
from support import ROOT
from support.images import export, record, wheel
from support.wheels import X86_64, Installed, built_wheel, output

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    source = f"git+file://{ROOT}" if request.param == "git" else built_wheel(X86_64).as_uri()
    return Installed(tmp_path_factory.mktemp(request.param), f"hutch[mcp] @ {source}")


def test_the_command_is_native_and_needs_no_library_but_glibc(installed):
    listing = output("readelf", "-d", installed.program)
    needed = {
        line.split()[-1] for line in listing.splitlines() if "NEEDED" in line and "ld-linux" not in line
    }
    assert needed - {"[libpthread.so.0]"} == {"[libc.so.6]"}
    assert "PATH)" not in listing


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


def test_landlock_loads_the_installed_libraries_where_its_folder_is_noexec(installed):
    (folder := installed.folder / "noexec").mkdir()
    mount = f'mount -t tmpfs -o noexec,mode=1777 tmpfs {folder} && TMPDIR={folder} exec "$@"'
    prefix = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c", mount, "sh"]
    code = "import os, _hutch._native as n; print(os.path.realpath(n.__file__))"
    expected = f"{installed.folder}/env/share/hutch/_native.so\n"
    run = f"import hutch; print(hutch.run({code!r}, isolation='landlock').stdout, end='')"
    assert installed.python(run, prefix=prefix) == expected
    assert output(*prefix, installed.program, "run", "--isolation=landlock", "-c", code) == expected


def test_the_manual_page_is_where_man_looks(installed):
    assert ".TH HUTCH" in (installed.folder / "env/share/man/man1/hutch.1").read_text()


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
    output("nice", "make", "-C", ROOT, "install", f"PREFIX={tmp_path}")
    found = {**os.environ, "PKG_CONFIG_PATH": str(next(tmp_path.rglob("hutch.pc")).parent)}
    flags = output("pkg-config", "--cflags", "--libs", "hutch", env=found).split()
    library = next(tmp_path.rglob("libhutch.so"))
    printed = {"hello": "ok: 42\n", "session": 'ok: 6\nthe guest asks: [["egg"],{}]\nok: 42\n'}
    for name, expected in printed.items():
        source = ROOT / f"examples/{name}.c"
        output("cc", "-std=c99", source, "-o", tmp_path / name, *flags, f"-Wl,-rpath,{library.parent}")
        assert output(tmp_path / name, env={"PATH": "/usr/bin"}) == expected
    exported = [line.split()[-1] for line in output("nm", "-D", "--defined-only", library).splitlines()]
    assert [name for name in exported if not name.startswith("hutch_")] == []
    assert (tmp_path / "share/man/man1/hutch.1").exists()
