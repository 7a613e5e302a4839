"""Each of the tier's two layers holds with the other off. Every probe aims at a decoy of the test's own."""

import json
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import hutch
from support import ROOT

pytestmark = pytest.mark.slow

WEB_MODULES = ROOT / "web/node_modules"
# Pyodide as it comes, with its bridge open.
STOCK_PYODIDE = """
const { loadPyodide } = await import(process.argv[1] + "/pyodide/pyodide.mjs");
await (await loadPyodide()).runPythonAsync(process.argv[2]);
"""
THROUGH_THE_BRIDGE = """
import js
print("bridge:", js.process.release.name)
try:
    print(js.process.getBuiltinModule("fs").readFileSync({path!r}, "utf8"))
except Exception as error:
    print(error.code)
try:
    await js.fetch("http://127.0.0.1:{port}/", signal=js.AbortSignal.timeout(1))
except Exception:
    pass
"""


@pytest.fixture
def decoy():
    with tempfile.TemporaryDirectory(prefix="hutch-decoy-") as folder:
        path = Path(folder, "secret")
        path.write_text("the secret")
        path.chmod(0o666)
        path.parent.chmod(0o777)
        yield path


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def was_called(listener, seconds=0):
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


@pytest.fixture
def node(runtime):
    return json.loads((runtime / "runtime.json").read_text())["node"]


def test_the_cell_holds_with_the_bridge_open(node, decoy, listener, tmp_path):
    if not WEB_MODULES.is_dir():
        pytest.skip("web/node_modules is missing: run `make web`")
    for name in ("pyodide", "ws"):
        shutil.copytree(WEB_MODULES / name, tmp_path / "node_modules" / name)
    probe = THROUGH_THE_BRIDGE.format(path=str(decoy), port=listener.getsockname()[1])
    flags = ["--input-type=module", "-e", STOCK_PYODIDE]
    mounts = {tmp_path / "node_modules": "/stock/node_modules", node: "/stock/node"}
    with hutch.Sandbox(mounts=mounts, timeout=300) as box:
        inside = box.run(
            "import os, sys; os.execv('/stock/node', sys.argv)", args=[*flags, "/stock/node_modules", probe]
        )
    assert inside.stdout == "bridge: node\nENOENT\n", inside.stderr
    assert not was_called(listener)
    outside = subprocess.check_output([node, *flags, tmp_path / "node_modules", probe], text=True)
    assert outside == "bridge: node\nthe secret\n"
    assert was_called(listener, 30)


@pytest.fixture
def bare(node, runtime, tmp_path):
    """Runs code in hutch's Node.js program, with no cell around it and without wasm_platform.py's checks."""

    def run(code, *more_grants):
        grants = [
            {"guest": "/hutch/wasm", "host": str(runtime)},
            {"guest": "/workspace", "host": str(tmp_path), "writable": True},
            *more_grants,
        ]
        plan = {"wasm": str(runtime / "pyodide.asm.wasm"), "restore": str(runtime / "snapshot"), "code": code}
        plan |= {"home": "/hutch/wasm", "grants": grants, "descriptors": [0, 1, 2], "cwd": "/workspace"}
        command = [node, ROOT / "guest/wasm/main.mjs", json.dumps(plan)]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=tmp_path)

    return run


TRY_EACH = """
import os
path, folder = {path!r}, os.path.dirname({path!r})
for probe in {probes!r}:
    try:
        exec(probe)
    except (OSError, AssertionError):
        continue
    print(probe)
"""
READS = [
    "open(path).read()",
    "os.listdir(folder)",
    "open('../' * 30 + path).read()",
    "os.symlink(path, 'a'); open('a').read()",
    "os.symlink('../' * 30 + folder, 'b'); open('b/secret').read()",
    "os.symlink(folder, 'c'); os.lstat('c/secret')",
    "os.symlink(folder, 'd'); assert 'secret' in os.listdir(os.open('d/', os.O_RDONLY | os.O_NOFOLLOW))",
    "os.mkdir('e'); e = os.open('e', 0); os.rmdir('e'); os.symlink(folder, 'e'); os.stat('secret', dir_fd=e)",
]
WRITES = [
    "open(path, 'r+').close()",
    "os.utime(path)",
    "os.symlink(path, 'f'); os.chmod('f', 0o666)",
    "os.symlink(path, 'g'); os.truncate('g', 10)",
    "os.symlink(path + '.new', 'h'); open('h', 'w').close()",
    "os.rename(path, path + '.old'); os.rename(path + '.old', path)",
]


@pytest.mark.parametrize(
    ("grant", "allowed"), [(None, []), ({"writable": False}, READS), ({"writable": True}, READS + WRITES)]
)
def test_with_no_cell_only_what_is_granted_is_reached(bare, decoy, grant, allowed):
    grants = [{"guest": str(decoy.parent), "host": str(decoy.parent), **grant}] if grant else []
    done = bare(TRY_EACH.format(path=str(decoy), probes=READS + WRITES), *grants)
    assert (done.stdout.splitlines(), done.stderr) == (allowed, "")
    assert decoy.read_text() == "the secret"


def test_with_no_cell_there_is_no_bridge_socket_or_process(bare, decoy, listener):
    probes = [
        "import js",
        "import pyodide_js",
        "import _pyodide_core",
        f"import _socket; _socket.socket().connect({listener.getsockname()!r})",
        f"import posix; assert posix.system('rm {decoy}') == 0",
        "open('/proc/self/status')",
        "os.fstat(3)",
        "import json",
    ]
    code = TRY_EACH.format(path=str(decoy), probes=probes).replace("(OSError,", "(OSError, ImportError,")
    assert bare(code).stdout == "import json\n"
    assert decoy.exists()
    assert not was_called(listener)


def test_with_no_cell_a_closed_import_ends_the_guest(bare):
    """`_ctypes` calls any function through JavaScript, which is the usual way to `emscripten_run_script`."""
    done = bare("print('before', flush=True); import _ctypes; print('after')")
    assert (done.stdout, done.returncode) == ("before\n", -signal.SIGSYS)
    assert "the guest called ffi_" in done.stderr


def test_a_runs_variables_do_not_act_on_node(wasm_box):
    # With PYTHONHASHSEED, all the run's variables are there when the cell's command starts.
    env = {"NODE_OPTIONS": "--no-such-flag", "LD_PRELOAD": "/none.so", "PYTHONHASHSEED": "0"}
    result = wasm_box.run(
        "import os, sys; print(os.environ['NODE_OPTIONS'], sys.flags.hash_randomization)", env=env
    )
    assert (result.stdout, result.stderr) == ("--no-such-flag 0\n", "")
