"""The routes of other servers: by hand, then with their own clients."""

import asyncio
import base64
import contextlib
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from server.serving import ALICE, SLEEPER, read_reply

DIFY_PYTHON = Path(__file__).parents[2] / "build/cache/graphon/bin/python"


def b64(text):
    return base64.b64encode(text.encode()).decode()


def fusion(server, code, **fields):
    return server.run(code, path="/run_code", **{"language": "python", "run_timeout": 60, **fields})


def dify(server, body, key=ALICE, **headers):
    return server.post("/v1/sandbox/run", body, key=None, headers={"X-Api-Key": key, **headers})


def test_fusion_answers_what_verl_sends(server):
    sent = {"compile_timeout": 10, "memory_limit_MB": 1024, "files": {}, "fetch_files": [], "stdin": "3"}
    answer = fusion(server, "print(int(input()) + 1)", **sent)
    run = answer.pop("run_result")
    assert answer == {
        "status": "Success",
        "message": "",
        "compile_result": None,
        "executor_pod_name": None,
        "files": {},
    }
    assert (run["status"], run["return_code"], run["stdout"], run["stderr"]) == ("Finished", 0, "4\n", "")
    assert run["execution_time"] > 0
    assert server.get("/v1/ping", key=None).json == "pong"


@pytest.mark.parametrize(
    ("code", "fields", "status", "return_code"),
    [
        ("raise SystemExit(3)", {}, "Finished", 3),
        ("import os; os.abort()", {}, "Finished", -6),
        (SLEEPER, {"run_timeout": 0.05}, "TimeLimitExceeded", None),
    ],
)
def test_fusion_failures(server, code, fields, status, return_code):
    answer = fusion(server, code, **fields)
    run = answer["run_result"]
    assert (answer["status"], run["status"], run["return_code"]) == ("Failed", status, return_code)


def test_fusion_limits_stop_at_the_ceiling(server):
    hog = "import time; x = b'x' * ({} << 20); time.sleep(0.3)"
    assert fusion(server, hog.format(100), memory_limit_MB=-1)["status"] == "Success"
    assert fusion(server, hog.format(100), memory_limit_MB=32)["status"] == "Failed"
    assert fusion(server, hog.format(300), memory_limit_MB=1024)["status"] == "Failed"


def test_fusion_fetches_files_by_name(server):
    code = "for name in ('a[1].txt', 'a1.txt', 'changed'): open(name, 'w').write(name)"
    files = {"same": b64("as sent"), "changed": b64("old"), "skipped": None}
    answer = fusion(server, code, files=files, fetch_files=["./a[1].txt", "same", "changed", "absent", "*"])
    assert answer["files"] == {
        "./a[1].txt": b64("a[1].txt"),
        "same": b64("as sent"),
        "changed": b64("changed"),
    }


def test_fusion_runs_pytest_where_it_is_installed(serve):
    server = serve("--compat=sandboxfusion", "--site-packages", "--env=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
    answer = fusion(server, "def test_a(): assert 1\ndef test_b(): assert 0", language="pytest")
    assert answer["status"] == "Failed" and "1 failed, 1 passed" in answer["run_result"]["stdout"]


def test_other_languages_are_refused(server):
    reply = server.post("/run_code", {"code": "", "language": "cpp"})
    assert reply.status == 422 and "cpp" in reply.json["detail"]
    reply = dify(server, {"code": "", "language": "nodejs"})
    assert (reply.status, reply.json["code"], reply.json["data"]) == (200, -400, None)


def test_overload_is_said_as_each_client_expects(serve):
    server = serve("--compat=sandboxfusion", "--compat=dify", "--concurrency=1", "--queue=1")
    server.occupy()
    server.stream("")
    assert server.post("/run_code", {"code": "", "language": "python"}).status == 504
    reply = dify(server, {"code": "", "language": "python3"})
    assert (reply.status, reply.json["code"]) == (503, -503)


def test_verl_gets_a_504_while_it_can_still_try_again(serve):
    server = serve("--compat=sandboxfusion", "--concurrency=1")
    # verl waits compile_timeout + run_timeout + 10 seconds. This value shortens the test.
    body = {"code": "import time; time.sleep(1.5)", "language": "python", "compile_timeout": -6}
    assert server.run(**body, path="/run_code")["status"] == "Success"  # only the wait is limited
    running = server.occupy()
    with contextlib.closing(server.send("POST", "/run_code", {**body, "compile_timeout": 10})) as patient:
        assert server.post("/run_code", body).status == 504
        assert 900 < server.logged("request")[-1]["duration_ms"] < (body["compile_timeout"] + 10) * 1000
        assert server.metric("queued") == 1
        running.close()
        assert json.load(patient.getresponse())["status"] == "Success"


def test_dify_takes_json_or_a_form(server):
    body = {"language": "python3", "code": "print('a&b=c + é')", "preload": "1 / 0", "enable_network": True}
    data = {"stdout": "a&b=c + é\n", "stderr": "", "error": "", "exit_code": 0}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for reply in (dify(server, body), dify(server, urlencode(body), **form), dify(server, body, **form)):
        assert reply.json == {"code": 0, "message": "success", "data": data}
    assert dify(server, body, key="wrong").status == 401
    assert server.get("/health", key=None).json == "ok"


def test_dify_failures(server, serve):
    data = dify(server, {"language": "python3", "code": "raise SystemExit('no')"}).json["data"]
    assert (data["exit_code"], data["error"]) == (1, "process exited with code 1\nno\n")
    data = dify(serve("--compat=dify", "--timeout=50ms"), {"language": "python3", "code": SLEEPER}).json[
        "data"
    ]
    assert (data["exit_code"], data["error"]) == (-1, "process exited with code -1\nerror: timeout\n")


def test_dify_lists_the_guests_packages(server, serve):
    path = "/v1/sandbox/dependencies?language=python3"
    assert server.get(path).json["data"] == {"dependencies": []}
    found = serve("--compat=dify", "--site-packages").get(path).json["data"]["dependencies"]
    assert {"name": "pytest", "version": pytest.__version__} in found


def test_an_early_refusal_is_in_the_routes_own_format(server):
    with server.socket() as sock:
        sock.sendall(b"POST /v1/sandbox/run?a=b HTTP/1.1\r\nContent-Length: 5\r\n\r\n")
        assert read_reply(sock).json["code"] == -401


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_sandbox_fusion_client(serve, monkeypatch):
    import sandbox_fusion as client

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    keyed = serve("--compat=sandboxfusion").url.replace("//", f"//verl:{ALICE}@")
    code = "open('out', 'w').write(open('in').read() + input())"
    request = client.RunCodeRequest(
        code=code, language="python", stdin="b", files={"in": b64("a")}, fetch_files=["out"]
    )
    for endpoint in (serve("--compat=sandboxfusion", "--no-auth", keys=False).url, keyed):
        how = {"endpoint": endpoint, "max_attempts": 1}
        for answer in (client.run_code(request, **how), asyncio.run(client.run_code_async(request, **how))):
            assert (answer.status, answer.files) == (client.RunStatus.Success, {"out": b64("ab")})
        late = client.run_code(client.RunCodeRequest(code=SLEEPER, language="python", run_timeout=0.1), **how)
        assert client.summary_run_code_result(late, client.SummaryMapping(RunTimeout="late")) == "late"


DIFY_CLIENT = """
import contextlib
import json
from graphon.dsl import SandboxCodeExecutionError, SandboxCodeExecutor
from graphon.nodes.code.entities import CodeLanguage

execute = SandboxCodeExecutor().execute
for code in ("def main(a, b): return {'sum': a + b}", "def main(a, b): return {}[a]"):
    try:
        answer = execute(language=CodeLanguage.PYTHON3, code=code, inputs={"a": 1, "b": 2})
    except SandboxCodeExecutionError as error:
        answer = str(error)
    print(json.dumps(answer))
"""


@pytest.mark.slow
@pytest.mark.skipif(not DIFY_PYTHON.exists(), reason="run `make setup-all` to install Dify's client")
def test_the_dify_client(server):
    def answers(key):
        env = {"PATH": os.defpath, "CODE_EXECUTION_ENDPOINT": server.url, "CODE_EXECUTION_API_KEY": key}
        output = subprocess.check_output([DIFY_PYTHON, "-c", DIFY_CLIENT], env=env, timeout=120)
        return [json.loads(line) for line in output.splitlines()]

    good, bad = answers(ALICE)
    assert good == {"sum": 3} and "KeyError: 1" in bad
    assert "401" in answers("wrong")[0]
