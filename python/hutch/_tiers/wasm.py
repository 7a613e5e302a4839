"""The wasm tier's set-up, and its parts for the scan and the SBOM.

`$HUTCH_HOME/wasm` holds Pyodide's module, its standard library, a memory snapshot, and `runtime.json`,
which src/wasm/wasm.c reads.
"""

import argparse
import base64
import fcntl
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any, NoReturn

from hutch._errors import OptionError, UnavailableError
from hutch._home import home
from hutch._layout import GUEST_AGENT, GUEST_PREFIX
from hutch._tiers import Component

_FORMAT = 1
# guest/wasm/ is written against this build's imports. web/package.json pins the same one.
_PYODIDE = "314.0.8"
_SHA512 = "74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ=="
_ARCHIVE_MAX_BYTES = 64 << 20
_OLDEST_NODE = 20
_AGENT = Path(__file__).parents[1] / "_agent"
_GUEST_AGENT = f"{GUEST_AGENT}/_hutch"
_GUEST_HOME = f"{GUEST_PREFIX}/wasm"
_STEP_SECONDS = 900
_ASK_NODE = (
    "JSON.stringify([process.execPath, process.versions.node, process.report.getReport().sharedObjects])"
)
_GET_NODE = f"install Node.js {_OLDEST_NODE} or later, or name it with `hutch setup wasm --node PATH`"


def _output(command: list[str], doing: str, env: dict[str, str] | None = None, cwd: str = "/") -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=env, cwd=cwd, timeout=_STEP_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot {doing}: {error}") from error
    if done.returncode != 0:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-2000:]
        raise UnavailableError(f"cannot {doing}: {said or f'exit code {done.returncode}'}")
    return done.stdout.decode(errors="replace")


def _describe_node(named: str) -> dict[str, Any]:
    """Node itself is asked, because what is on PATH may be a version manager's shim."""
    found = shutil.which(named)
    if found is None:
        raise UnavailableError(f"there is no program {named}: {_GET_NODE}")
    answer = _output([os.path.abspath(found), "-p", _ASK_NODE], f"run {found}", cwd=".")
    try:
        path, version, libraries = json.loads(answer)
        major = int(version.split(".")[0])
    except (ValueError, TypeError) as error:
        raise UnavailableError(f"{found} is not Node.js: {_GET_NODE}") from error
    if major < _OLDEST_NODE:
        raise UnavailableError(f"{found} is Node.js {version}: {_GET_NODE}")
    files = sorted(os.path.normpath(library) for library in libraries if library.startswith("/"))
    return {"node": os.path.realpath(path), "node_version": version, "node_libraries": files}


def _download() -> bytes:
    """Through npm, so that the user's registry, proxy and credentials apply."""
    npm = shutil.which("npm")
    if npm is None:
        raise UnavailableError(
            f"npm is needed to fetch Pyodide. Install it, or run `npm pack pyodide@{_PYODIDE}` elsewhere "
            "and pass the file with --from"
        )
    with tempfile.TemporaryDirectory() as folder:
        command = [npm, "pack", "--ignore-scripts", "--prefer-offline", f"pyodide@{_PYODIDE}"]
        _output(command, "fetch Pyodide with npm", cwd=folder)
        return _read_archive(Path(folder, f"pyodide-{_PYODIDE}.tgz"))


def _read_archive(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_ARCHIVE_MAX_BYTES)
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}") from error
    if base64.b64encode(hashlib.sha512(data).digest()).decode() != _SHA512:
        raise UnavailableError(f"{path.name} is not the npm package pyodide {_PYODIDE}: its SHA-512 differs")
    return data


def _unpack(archive: bytes, folder: Path) -> str:
    """Takes the module and the standard library, and none of the JavaScript. Returns Python's version."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:

        def member(name: str) -> IO[bytes]:
            file = tar.extractfile(f"package/{name}")
            assert file is not None
            return file

        python: str = json.load(member("pyodide-lock.json"))["info"]["python"]
        (folder / "pyodide.asm.wasm").write_bytes(member("pyodide.asm.wasm").read())
        library = folder / "lib" / f"python{python.rpartition('.')[0]}"
        with zipfile.ZipFile(io.BytesIO(member("python_stdlib.zip").read())) as stdlib:
            wanted = [name for name in stdlib.namelist() if not name.startswith(("pyodide/", "_pyodide/"))]
            stdlib.extractall(library, wanted)
    (library / "lib-dynload").mkdir()
    return python


def _interpret(node: str, folder: Path, doing: str, **steps: object) -> None:
    """Runs code of our own, with the paths that it will have in a cell."""
    grants = [
        {"guest": _GUEST_HOME, "host": str(folder), "writable": "save" not in steps},
        {"guest": _GUEST_AGENT, "host": str(_AGENT)},
    ]
    plan = {"wasm": str(folder / "pyodide.asm.wasm"), "home": _GUEST_HOME}
    capabilities = {"grants": grants, "descriptors": [0, 1, 2], "cwd": "/"}
    _output([node, str(_AGENT / "wasm/main.mjs"), json.dumps(plan | capabilities | steps)], doing, env={})


def _build(archive: bytes, node: dict[str, Any], folder: Path) -> None:
    python = _unpack(archive, folder)
    print("Compiling the standard library.", flush=True)
    # Unchecked bytecode stays valid when the folder is copied and its files' times change.
    compile_all = (
        f"import compileall, py_compile; assert compileall.compile_dir('{_GUEST_HOME}/lib', "
        "quiet=1, force=True, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)"
    )
    _interpret(node["node"], folder, "compile Pyodide's standard library", code=compile_all)
    _finish(folder, {"format": _FORMAT, "pyodide": _PYODIDE, "python": python} | node)
    # The guest is another user when hutch is started as root.
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)


def _finish(folder: Path, runtime: dict[str, Any]) -> None:
    """Writes the snapshot and runtime.json. Each is swapped in whole, since a Sandbox may be using them."""
    print("Taking a memory snapshot.", flush=True)
    snapshot, manifest = folder / "snapshot.new", folder / "runtime.new"
    start = (_AGENT / "wasm/start.py").read_text()
    _interpret(
        runtime["node"], folder, "take a snapshot", code=start, argv=["", "--snapshot"], save=str(snapshot)
    )
    manifest.write_text(json.dumps(runtime, indent=2) + "\n")
    for new, name in ((snapshot, "snapshot"), (manifest, "runtime.json")):
        new.chmod(0o644)
        new.replace(folder / name)


def _installed(folder: Path) -> dict[str, Any] | None:
    """What runtime.json says, or None if it is missing, damaged or for another Pyodide."""
    try:
        runtime = json.loads((folder / "runtime.json").read_bytes())
        newer = runtime["format"] > _FORMAT
        current = runtime["pyodide"] == _PYODIDE and {"python", "node"} <= runtime.keys()
    except (OSError, ValueError, TypeError, KeyError):
        return None
    if newer:
        raise UnavailableError(f"{folder} was made by a newer hutch: upgrade hutch, or remove that folder")
    return runtime if current else None


def _install(folder: Path, node: dict[str, Any], archive_path: Path | None, force: bool) -> None:
    if (runtime := _installed(folder)) and not force and not archive_path:
        return _finish(folder, runtime | node)
    print(f"{'Reading' if archive_path else 'Fetching'} Pyodide {_PYODIDE}.", flush=True)
    archive = _read_archive(archive_path) if archive_path else _download()
    with tempfile.TemporaryDirectory(prefix=".wasm-", dir=folder.parent) as staging:
        new = Path(staging, "new")
        new.mkdir()
        _build(archive, node, new)
        if os.path.lexists(folder):
            folder.rename(Path(staging, "old"))
        new.rename(folder)
    return None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `hutch setup wasm --help`")


def _parse(argv: list[str]) -> argparse.Namespace:
    about = f"Install Pyodide {_PYODIDE} under HUTCH_HOME and take a memory snapshot of it."
    parser = _Parser(prog="hutch setup wasm", description=about, allow_abbrev=False)
    parser.add_argument(
        "--node", metavar="PATH", default="node", help="the Node.js to use (default: on PATH)"
    )
    parser.add_argument(
        "--from", dest="archive", metavar="FILE", type=Path, help="the output of `npm pack`; needs no network"
    )
    parser.add_argument("--force", action="store_true", help="install again, although Pyodide is there")
    return parser.parse_args(argv)


def setup(argv: list[str]) -> int:
    arguments = _parse(argv)
    node = _describe_node(arguments.node)
    folder = home() / "wasm"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(folder.parent / ".wasm.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _install(folder, node, arguments.archive, arguments.force)
    except OSError as error:
        raise UnavailableError(f"cannot install into {folder}: {error}") from error
    print(f"wasm is ready: Pyodide {_PYODIDE} on Node.js {node['node_version']}, in {folder}.")
    return 0


def components() -> list[Component]:
    """Pyodide, the CPython inside it, and Node as it is now: it may have been upgraded since the set-up."""
    runtime = _installed(home() / "wasm")
    if runtime is None:
        return []
    node, python = _describe_node(runtime["node"]), runtime["python"]
    return [
        Component("pyodide", _PYODIDE, None, f"pkg:npm/pyodide@{_PYODIDE}"),
        Component("cpython", python, None, f"pkg:generic/cpython@{python}"),
        Component("node", node["node_version"], node["node"], f"pkg:generic/node@{node['node_version']}"),
    ]
