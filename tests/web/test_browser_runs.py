"""`run` in headless browsers: results, limits and options."""

import base64
import time

import pytest

pytestmark = pytest.mark.slow
# For tests of code that does not depend on the browser, since each start of Pyodide takes seconds.
one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)

PROGRAM = """\ufeffimport asyncio, atexit, os, sys, helper\r
atexit.register(print, "bye")
print(__name__, input(), sys.argv[1:], os.environ["WHO"], helper.N, os.getcwd(), sys.stdin.read())
asyncio.run(asyncio.sleep(0.01))
os.write(2, b"a\\xffb")
left_open = open("sub/out.txt", "w")
left_open.write("kept")
open("ignored.log", "w").close()
open("big.txt", "w").write("x" * 2000)
"""


def test_a_program_gets_its_inputs_and_returns_its_files(run):
    files = {"helper.py": "N = 7", "sub/in.txt": "unchanged"}
    inputs = {"stdin": "Grüße\nrest", "args": ["-v"], "env": {"WHO": "me"}, "files": files}
    result = run(PROGRAM, collect=["**/*.txt"], output="1k", **inputs)
    assert result["stdout"] == "__main__ Grüße ['-v'] me 7 /workspace rest\nbye\n"
    assert (result["status"], result["exit_code"], result["error"]) == ("ok", 0, None)
    assert (result["stderr"], base64.b64decode(result["stderr_base64"])) == ("a\ufffdb", b"a\xffb")
    assert "stdout_base64" not in result
    assert result["files"] == {"sub/out.txt": base64.b64encode(b"kept").decode()}
    assert result["truncated"]
    assert result["sandbox"]["python"].startswith("3.14.")


@one_browser
def test_an_exception_shows_only_the_guests_frames_and_leaves_nothing_behind(run):
    result = run("import sys; sys.mark = 1\nopen('/tmp/mark', 'w')\n1 / 0\n")
    assert (result["status"], result["exit_code"]) == ("error", 1)
    assert result["error"]["type"] == "ZeroDivisionError"
    assert result["stderr"] == result["error"]["traceback"]
    assert result["stderr"].count("File ") == 1
    assert "1 / 0" in result["stderr"]
    after = run("import os, sys; print(hasattr(sys, 'mark'), os.listdir('/tmp')); os._exit(3); print('no')")
    assert (after["stdout"], after["exit_code"]) == ("False []\n", 3)


def worker_count(browser):
    targets = browser.new_browser_cdp_session().send("Target.getTargets")["targetInfos"]
    return sum(target["type"] == "worker" for target in targets)


@one_browser  # only Chromium lists its workers
def test_a_timeout_ends_the_worker_while_the_page_keeps_running(page, browser):
    page.evaluate("hutch.prepare()")
    assert worker_count(browser) > 0
    result, ticks = page.evaluate("""async () => {
        let ticks = 0;
        setInterval(() => ticks++, 10);
        const result = await hutch.run("print('step 1')\\nwhile True: pass", { timeout: "3s" });
        return [result, ticks];
    }""")
    assert (result["status"], result["stdout"], result["limits_hit"]) == ("timeout", "step 1\n", ["timeout"])
    assert ticks > 10
    assert page.locator("iframe").count() == 0
    deadline = time.monotonic() + 60
    while worker_count(browser) > 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@one_browser
def test_output_is_capped_even_when_the_guest_goes_round_its_streams(run):
    result = run(
        "import js\nfrom pyodide.ffi import to_js\n"
        "message = to_js({'stream': 'stdout', 'bytes': b'x' * 1000}, dict_converter=js.Object.fromEntries)\n"
        "for _ in range(100): js.postMessage(message)\n",
        output="10k",
    )
    assert (result["status"], result["stdout"], result["truncated"]) == ("output_limit", "x" * 10240, True)


@one_browser
def test_a_forged_ending_is_checked(run):
    result = run(
        "import js\nfrom pyodide.ffi import to_js\n"
        "files = [['../up', b'x'], ['/root', b'x'], ['fine', b'x'], 5]\n"
        "forged = {'exit': {'code': 0, 'files': files, 'error': {'type': 1}, 'sandbox': 'none'}}\n"
        "js.postMessage(to_js(forged, dict_converter=js.Object.fromEntries))\n"
    )
    assert (result["files"], result["error"], result["truncated"]) == ({"fine": "eA=="}, None, True)
    assert result["sandbox"]["isolation"] == "wasm"


@one_browser
@pytest.mark.parametrize(("memory", "status"), [("64m", "memory_limit"), ("512m", "ok")])
def test_the_interpreters_memory_is_capped(run, memory, status):
    assert run("kept = [bytearray(2**20) for _ in range(150)]", memory=memory)["status"] == status


def test_cancelling_before_the_start_runs_nothing(page):
    result = page.evaluate("hutch.run('print(1)', { signal: AbortSignal.abort() })")
    assert (result["status"], result["stdout"]) == ("cancelled", "")


def test_bad_options_are_named(page):
    cases = [
        ({"timeout": 0}, "OptionError: timeout"),
        ({"timeout": "5 weeks"}, "OptionError: timeout"),
        ({"memory": "lots"}, "OptionError: memory"),
        ({"output": "1g"}, "OptionError: output"),
        ({"cpus": 2}, 'OptionError: "cpus" is not an option'),
        ({"on_display": 5}, "OptionError: on_display"),
        ({"stdin": 5}, "OptionError: stdin"),
        ({"args": [1]}, "OptionError: args"),
        ({"env": {"A=B": "c"}}, "OptionError: env"),
        ({"files": {"../a": ""}}, "stays inside the workspace"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
        ({"collect": ["/etc/*"]}, "OptionError: collect"),
        ({"pyodide_url": "/nowhere"}, "UnavailableError: cannot fetch"),
    ]
    for options, expected in cases:
        assert expected in page.evaluate("(options) => hutch.run('', options).catch(String)", options)
