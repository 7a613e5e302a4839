"""What works under wasm as in the other tiers, and what says why it does not."""

import json
import signal
import sys
import threading

import pytest

import hutch

pytestmark = pytest.mark.slow


def test_inputs_files_and_the_result(wasm_box):
    code = (
        "import os, sys, helper\nopen('out/b', 'w').write(input() + os.environ['A'] + sys.argv[1] + helper.X)"
    )
    files = {"helper.py": "X = 'd'", "out/kept": ""}
    result = wasm_box.run(code, stdin="a\n", env={"A": "b"}, args=["c"], files=files)
    assert (result.status, result.files) == ("ok", {"out/b": b"abcd"})
    assert result.sandbox.isolation == "wasm"
    assert {"wasm", "seccomp"} <= set(result.sandbox.layers)
    assert result.sandbox.python.startswith("3.14.")


def test_megabytes_pass_both_ways(wasm_box):
    data = bytes(range(256)) * 12_000
    assert (
        wasm_box.run("import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())", stdin=data).stdout_bytes
        == data
    )


def test_call(wasm_box):
    assert wasm_box.call("async def add(a, b): return [a + b, 2**70]", "add", args=[1, 2]).value == [3, 2**70]


def test_a_session_keeps_state_calls_tools_and_shares_files(wasm_box):
    with wasm_box.session(tools={"double": lambda n: 2 * n}) as session:
        assert session.run("import asyncio; x = double(20); await asyncio.sleep(0.01)").ok
        assert session.run("x + 2").value == 42
        for text in ("first", "second"):
            session.write_file("a.txt", text)
            assert session.run("open('a.txt').read()").value == text
        assert session.run("1 / 0").error.type == "ZeroDivisionError"
        assert session.run("display('shown')").outputs == [{"text/plain": "'shown'"}]


@pytest.mark.parametrize("wait", ["while time.time() < end: pass", "time.sleep(60)"])
def test_an_interrupt_ends_the_snippet_and_not_the_session(wasm_box, wait):
    with wasm_box.session() as session:
        code = f"import time; x, end = 1, time.time() + 60; print(flush=True)\n{wait}"
        result = session.run(
            code,
            on_output=lambda stream, _: (
                stream == "stdout" and threading.Thread(target=session.interrupt).start()
            ),
        )
        assert result.error.type == "KeyboardInterrupt"
        assert session.run("x").value == 1


FILES = """
import mmap, os, pathlib, shutil, tempfile
pathlib.Path("a/b").mkdir(parents=True)
with open("a/b/f", "w+b") as file:
    file.write(b"hello world"); file.seek(-5, 2); assert file.read(2) == b"wo"
    file.flush()
    with mmap.mmap(file.fileno(), 0) as mapped: mapped[:1] = b"J"
    file.truncate(5)
with open("a/b/f", "a") as file: file.write("!"); file.flush(); assert file.tell() == 6
os.utime("a/b/f", (1, 2.5)); os.symlink("b/f", "a/link"); shutil.copytree("a", "/tmp/c", symlinks=True)
assert (os.stat("/tmp/c/link").st_mtime, os.readlink("/tmp/c/link")) == (2.5, "b/f")
with tempfile.TemporaryFile() as file: file.write(b"x"); file.seek(0); assert file.read() == b"x"
for n in range(300): open(f"a/{n}", "w").close()
assert len(os.listdir("a")) == 302
shutil.rmtree("a"); os.chdir("/tmp/c/b"); print(open("../link").read(), os.getcwd(), os.listdir("/workspace"))
"""
TIME = """
import calendar, time
summer = time.localtime(1_720_000_000)
print(time.strftime("%F %T %z %Z", summer), summer.tm_isdst, time.tzname, time.timezone)
print(time.mktime(summer), time.mktime((*summer[:8], -1)), time.gmtime(-10**10)[:8], time.gmtime(10**13)[:8])
"""
SIGNALS = """
import signal, time
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
for wait in "time.sleep(20)", "signal.pause()", "end = time.time() + 20\\nwhile time.time() < end: pass":
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05); exec(wait)
    except TimeoutError:
        print("rang")
signal.alarm(100); print(signal.alarm(0) > 50)
"""
ENDING = """
import atexit, sys, traceback
class Last:
    def __del__(self): print("dropped")
last, left_open = Last(), open("out", "w")
left_open.write("flushed"); atexit.register(print, "bye")
print([frame.name for frame in traceback.extract_stack()], __name__, __file__)
def down(n): return down(n + 1)
try: down(0)
except RecursionError: sys.exit(3)
"""


@pytest.mark.parametrize(
    ("code", "tz"),
    [(FILES, "UTC"), (TIME, "America/New_York"), (TIME, "JST-9"), (SIGNALS, "UTC"), (ENDING, "UTC")],
    ids=["files", "named_zone", "posix_zone", "signals", "ending"],
)
def test_the_same_as_in_a_container(wasm_box, box, code, tz):
    here, there = (each.run(code, env={"TZ": tz}) for each in (wasm_box, box))
    assert there.stdout and not there.stderr
    assert (here.stdout, here.stderr, here.exit_code, here.files) == (
        there.stdout,
        "",
        there.exit_code,
        there.files,
    )


def test_an_abort_is_a_crash(wasm_box):
    result = wasm_box.run("import os; os.abort()")
    assert (result.status, result.signal) == ("crashed", signal.SIGABRT)


def test_what_is_lacking_says_so(wasm_box):
    uses = [
        "import js",
        "import ctypes",
        "import os; os.fork()",
        "import os; os.system('true')",
        "import os; os.link",
    ]
    uses += ["import urllib.request; urllib.request.urlopen('http://127.0.0.1:1/')"]
    with wasm_box.session() as session:
        for use in uses:
            assert "not available under wasm isolation" in session.run(use).error.message, use


def test_an_images_pure_packages_load_and_native_ones_say_why_not(runtime, tmp_path):
    packages = {"pure/__init__.py": "import random; N = random.random()", "native/_fast.abi3.so": "\x7fELF"}
    for name, text in {**packages, "native/__init__.py": "from ._fast import f"}.items():
        (tmp_path / "site-packages" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site-packages" / name).write_text(text)
    manifest = {
        "format": 1,
        "name": "mixed",
        "digest": "sha256:0",
        "python": sys.executable,
        "preload": ["pure"],
    }
    (tmp_path / "image.json").write_text(json.dumps(manifest))
    with hutch.Sandbox(isolation="wasm", image=str(tmp_path)) as box:
        draws = {float(box.run("import sys; print(sys.modules['pure'].N)").stdout) for _ in range(2)}
        assert len(draws) == 2
        assert "native._fast is a native module" in box.run("import native").error.message


def test_fresh_gives_each_run_its_own_hash_seed(wasm_box):
    code = "print(hash('a'), hash('b'))"
    assert wasm_box.run(code).stdout == wasm_box.run(code).stdout != ""
    with hutch.Sandbox(isolation="wasm", fresh=True) as box:
        assert box.run(code).stdout != box.run(code).stdout


def test_limits_hold_without_a_cgroup(runtime):
    hog = "import sys, time; kept = b'x' * (int(sys.argv[1]) << 20); time.sleep(int(sys.argv[2]))"
    with hutch.Sandbox(isolation="wasm", cgroup_parent="none", memory="64m", processes=1) as box:
        assert box.run(hog, args=["16", "0"]).status == "ok"
        assert box.run(hog, args=["256", "20"]).status == "memory_limit"


@pytest.mark.parametrize("options", [{}, {"fresh": True}, {"cgroup_parent": "none"}], ids=str)
def test_a_new_instance_does_not_charge_its_start_to_the_guest(runtime, options):
    nap = "import time; time.sleep(1)"
    with hutch.Sandbox(isolation="wasm", cpu_time=0.15, **options) as box:
        assert box.run(nap).status == "ok"
    with hutch.Sandbox(isolation="wasm", cpu_time=0.15, **options) as box, box.session() as session:
        assert session.run(nap).status == "ok"
