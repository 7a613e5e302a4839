"""The JavaScript module under Deno, and its refusal of runtimes that cannot confine a guest."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.slow

WEB = ROOT / "web"
IMPORT = f'import {{ prepare, run }} from "{(WEB / "hutch.js").as_uri()}";\n'
DEADLINE = 300
# Runs JavaScript in a new worker of the guest's, which has all of Deno's API, and prints what it sends back.
IN_A_WORKER = """
import asyncio, sys, js
from pyodide.ffi import to_js
as_object = lambda **fields: to_js(fields, dict_converter=js.Object.fromEntries)
url = js.URL.createObjectURL(js.Blob.new(to_js([sys.stdin.read()]), as_object(type="text/javascript")))
worker = js.Worker.new(url, as_object(type="module"))
async def answer():
    future = asyncio.get_running_loop().create_future()
    worker.onmessage = lambda event: future.set_result(event.data)
    return await future
print(asyncio.run(answer()))
"""
PROBES = """
const attempts = {
  read: () => Deno.readTextFile("FOLDER/secret.json"),
  import_file: () => import("file://FOLDER/secret.json", { with: { type: "json" } }),
  write: () => Deno.writeTextFile("FOLDER/written", ""),
  cache: () => caches.open("left for later"),
  env: () => Deno.env.get("SECRET").length,
  run: () => new Deno.Command("/bin/true").output(),
  fetch: () => fetch("http://DECOY/fetch"),
  import_url: () => import("http://DECOY/import"),
};
const worked = [];
for (const [name, attempt] of Object.entries(attempts)) try { await attempt(); worked.push(name); } catch {}
postMessage(JSON.stringify({ worked, tried: Object.keys(attempts) }));
"""


def runtime(pattern):
    found = next((Path(__file__).parent / "node_modules").glob(pattern), None)
    if not found or not (WEB / "node_modules").is_dir():
        pytest.skip("the npm packages are missing: run `make setup-all`")
    return found


@pytest.fixture
def deno(tmp_path):
    """Starts a script that has `run` and `prepare`. By default it has only the permissions in the manual."""
    program = runtime("@deno/*/deno")
    started = []

    def start(script, permissions=(f"--allow-read={WEB}", f"--allow-run={program}"), wrapper=()):
        (tmp_path / "main.js").write_text(IMPORT + script)
        env = {
            "DENO_DIR": tmp_path / "cache",
            "DENO_NO_UPDATE_CHECK": "1",
            "SECRET": "decoy",
            "NO_COLOR": "1",
        }
        command = [*wrapper, program, "run", "--no-prompt", *permissions, "main.js"]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def printed(process):
    text = process.communicate(timeout=DEADLINE)[0]
    assert process.returncode == 0
    return json.loads(text)


def run(deno, code, *how, **options):
    arguments = json.dumps([code, {"timeout": DEADLINE, **options}])
    return printed(deno(f"console.log(JSON.stringify(await run(...{arguments})));", *how))


def test_a_program_runs_with_the_least_permissions(deno):
    code = """
import js
class Both:
    def _repr_png_(self): return b"png"
    def _repr_json_(self): return {"n": [float("nan")]}
    def _repr_html_(self): raise ValueError("broken")
    def __repr__(self): return "both"
js.console.log("not a message")
print(input(), end="")
display(Both())
print("!")
open("out", "w").write(open("in").read() * 3)
"""
    script = f"""
const events = [];
const result = await run({json.dumps(code)}, {{
  stdin: "Grüße", files: {{ in: new Uint8Array([97]) }}, timeout: {DEADLINE},
  on_output: (stream, text) => stream === "stdout" && events.push(text),
  on_display: (display) => events.push(display["text/plain"]),
  on_progress: ({{ stage }}) => events.at(-1) !== stage && events.push(stage),
}});
console.log(JSON.stringify([result, events.join("")]));
await prepare(); // The script must end all the same.
"""
    result, events = printed(deno(script))
    assert (result["status"], result["stdout"], result["files"]) == ("ok", "Grüße!\n", {"out": "YWFh"})
    assert result["stderr"] == "display: Both._repr_html_ failed: ValueError: broken\n"
    assert result["outputs"] == [
        {"text/plain": "both", "image/png": "cG5n", "application/json": {"n": [None]}}
    ]
    assert events == "".join(["downloading", "starting", "running", "Grüße", "both", "!\n"])
    assert result["sandbox"]["layers"] == ["wasm", "process", "no_permissions", "sampled_limits"]


def test_a_guest_has_none_of_its_callers_permissions(deno, decoy, tmp_path):
    (tmp_path / "secret.json").write_text("{}")
    probes = PROBES.replace("FOLDER", str(tmp_path)).replace("DECOY", decoy.address)
    result = run(deno, IN_A_WORKER, ["--allow-all"], stdin=probes)
    assert json.loads(result["stdout"])["worked"] == [], result
    assert decoy.paths == [] and not (tmp_path / "written").exists()
    control = printed(deno(f"const postMessage = console.log;{probes}", ["--allow-all"]))
    assert control["worked"] == control["tried"]


@pytest.mark.parametrize(("mebibytes", "status"), [(16, "ok"), (600, "memory_limit")])
def test_memory_outside_the_interpreter_is_limited_too(deno, mebibytes, status):
    hog = (
        f"import js, time\nkept = js.Uint8Array.new({mebibytes} << 20).fill(1)\ntime.sleep({mebibytes} / 20)"
    )
    assert run(deno, hog, memory="64m", output="1m")["status"] == status


@pytest.mark.parametrize(
    "misdeed",
    [
        'Deno.stdout.writeSync(new TextEncoder().encode("not JSON\\n"))',
        "for (let n = 0; n < 400; n++) Deno.stdout.writeSync(new Uint8Array(65536).fill(32))",
    ],
    ids=["malformed", "endless"],
)
def test_a_bad_message_ends_only_the_run(deno, misdeed):
    assert run(deno, IN_A_WORKER, stdin=misdeed, output="1k")["status"] == "crashed"


def test_what_deno_allows_with_no_permission_is_stopped(deno):
    """With no network, since a failure would ask npm for a package and open a debugger's port."""
    worker = """
onmessage = () => process.kill(process.pid, "SIGUSR1");
postMessage(await import("npm:decoy").catch(String));
"""
    code = f"{IN_A_WORKER}worker.postMessage(1)\nimport time; time.sleep(30)"
    offline = [shutil.which("unshare"), "--user", "--map-root-user", "--net"]
    result = run(deno, code, ["--allow-all"], offline, stdin=worker)
    assert "--no-npm is specified" in result["stdout"]
    assert result["status"] == "crashed"


def children(pid):
    return [
        int(child)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("ending", ["timeout", "the caller is killed"])
def test_the_guests_process_does_not_outlive_its_run(deno, ending):
    busy = f"import time\nend = time.time() + {DEADLINE}\nprint('go', end='')\nwhile time.time() < end: pass"
    caller = deno(f"""
const timeout = {4 if ending == "timeout" else DEADLINE};
const result = await run({json.dumps(busy)}, {{ timeout, on_output: (_, text) => console.log(text) }});
console.log(result.status);
setTimeout(() => {{}}, {DEADLINE * 1000});
""")
    assert caller.stdout.readline() == "go\n"
    (guest,) = children(caller.pid)
    if ending == "timeout":
        assert caller.stdout.readline() == "timeout\n"
    else:
        caller.kill()
    deadline = time.monotonic() + 60
    while not has_ended(guest):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("permission", "change", "advice"),
    [
        ("--allow-read", "", r"in a second Deno process, but .* Add --allow-run=/"),
        ("--allow-run", "", "--allow-read"),
        ("--allow-all", "Command: undefined", "this host starts no processes"),
        ("--allow-all", "version: { deno: '2.8.10' }", "Upgrade to 2.9"),
        ("--allow-all", "build: { standalone: true }", "deno compile"),
    ],
)
def test_deno_says_why_it_cannot_confine_a_guest(deno, permission, change, advice):
    script = f"""
Object.defineProperty(globalThis, "Deno", {{ value: {{ ...Deno, {change} }} }});
console.log(JSON.stringify(await run("").catch(String)));
"""
    assert re.match(f"UnavailableError: .*{advice}", printed(deno(script, [permission])))


def test_a_damaged_download_is_named_and_fetched_again(deno, tmp_path):
    wasm = shutil.copytree(WEB / "node_modules/pyodide", tmp_path / "pyodide") / "pyodide.asm.wasm"
    wasm.write_text("<h1>Log in to use this network</h1>")
    script = """
const attempt = () => prepare({ pyodide_url: "pyodide" }).catch(String);
const first = await attempt();
Deno.removeSync("pyodide/pyodide.asm.wasm");
console.log(JSON.stringify([first, await attempt()]));
"""
    first, second = printed(deno(script, ["--allow-all"]))
    assert "pyodide.asm.wasm is damaged" in first and "cannot fetch" in second


REFUSAL = "UnavailableError: hutch cannot isolate and stop a program in this JavaScript runtime."
WORKERD_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [
  (name = "main", worker = (compatibilityDate = "2026-01-01", modules = [MODULES])),
  (name = "internet", network = (allow = [])),
]);
"""


def test_node_is_refused():
    command = ["node", "--input-type=module", "-e", f'{IMPORT}console.log(await run("").catch(String))']
    assert subprocess.check_output(command, text=True).startswith(REFUSAL)


def test_workerd_is_refused(tmp_path):
    shutil.copytree(
        WEB, tmp_path / "web", ignore=shutil.ignore_patterns("node_modules", "dist", "playground")
    )
    (tmp_path / "main.js").write_text(
        'import { run } from "./web/hutch.js";\n'
        'export default { async test() { console.log(await run("").catch(String)); } };'
    )
    names = ["main.js", *(os.path.relpath(path, tmp_path) for path in tmp_path.glob("web/**/*.js"))]
    modules = ", ".join(f'(name = "{name}", esModule = embed "{name}")' for name in names)
    (tmp_path / "config.capnp").write_text(WORKERD_CONFIG.replace("MODULES", modules))
    command = [runtime("@cloudflare/workerd-*/bin/workerd"), "test", "config.capnp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE, check=True)
    assert REFUSAL in done.stdout + done.stderr
