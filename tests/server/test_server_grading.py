"""POST /v1/grade."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch
from server.serving import BOB, Server, read_reply, until

ADD = {"code": "def add(a, b): return a + b", "tests": "assert add(1, 2) == 3\nassert add(1, 1) == 3"}
SLOW = {"code": "import time\ndef f(): time.sleep(100)", "tests": "assert f()"}


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    flags = ["--concurrency=1", "--max-sessions=1", "--queue=16", "--tool-calls=1", "--tool-size=1k"]
    with Server(tmp_path_factory.mktemp("server"), *flags) as server:
        yield server


def without_usage(result):
    cases = [{**case, "usage": None} for case in result.get("cases", ())]
    return {**result, "usage": None, "sandbox": None, "cases": cases}


@pytest.mark.parametrize(
    "task",
    [
        {**ADD, "task_id": "sums/1"},
        {"code": "print(input())", "stdin_base64": "aGk="},
        {
            "code": "print(1)",
            "compare": "lines",
            "cases": [{"expected_stdout": "1"}, {"expected_stdout": "2"}],
        },
        {"code": "print(1)", "checker": "def check(*_): return 0.5", "cases": [{}]},
        {"code": "print(input())", "interactor": "print(7); exit(input() != '7')", "cases": [{}]},
        {"code": "def f(): return 'x' * 600_000", "tests": "assert len(f()) == 600_000"},
    ],
)
def test_the_answer_is_what_a_sandbox_gives(narrow, box, task):
    reply = narrow.post("/v1/grade", task)
    assert reply.status == 200, reply.body
    assert without_usage(reply.json) == without_usage(box.grade(task).to_dict())


def test_values_have_tags(narrow):
    case = {"args": [{"$tuple": [1, 2]}], "expected_value": {"$set": [{"$tuple": [1, 2]}]}}
    result = narrow.post("/v1/grade", {"code": "def f(p): return {p}", "function": "f", "cases": [case]}).json
    assert (result["passed"], result["value"]) == (True, case["expected_value"])


@pytest.mark.parametrize(
    ("body", "problem", "cause"),
    [
        ("[]", (400, "option"), "object"),
        ({}, (400, "option"), "needs code"),
        ({**ADD, "timout": 1}, (400, "option"), "did you mean"),
        ({**ADD, "timeout": 121}, (400, "option"), "ceiling"),
        ({"code": "", "memory": "100g"}, (400, "option"), "ceiling"),
        ({**ADD, "isolation": "landlock"}, (400, "option"), "set on the Sandbox"),
        ({**ADD, "files": {"../a": ""}}, (400, "option"), "leaves the workspace"),
        ({"code": "", "tools": ["a"]}, (400, "option"), "functions"),
        ({"code": "", "checker": "1 / 0", "cases": [{}]}, (500, "sandbox"), "checker is broken"),
    ],
)
def test_a_task_that_cannot_be_graded(narrow, body, problem, cause):
    reply = narrow.post("/v1/grade", body)
    assert (reply.problem, cause in reply.message) == (problem, True), reply.body


def test_it_needs_a_key(narrow):
    assert narrow.post("/v1/grade", ADD, key=None).status == 401


def test_many_tasks_share_one_slot(narrow):
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda _: narrow.post("/v1/grade", ADD), range(4)))
    assert [reply.json["score"] for reply in replies] == [0.5] * 4


@pytest.mark.slow
def test_tasks_wait_in_the_queue_and_a_client_that_leaves_frees_its_slot(tmp_path):
    with Server(tmp_path, "--concurrency=1", "--queue=2") as server:
        running = server.send("POST", "/v1/grade", SLOW)
        until(lambda: server.metric("running") == 1)
        waiting = server.send("POST", "/v1/grade", ADD)
        until(lambda: server.post("/v1/grade", ADD).status == 429 if server.metric("queued") else False)
        running.close()
        assert read_reply(waiting.sock).json["score"] == 0.5
        waiting.close()


@pytest.mark.slow
def test_a_long_task_gives_other_keys_their_turns(narrow):
    cases = [{"expected_stdout": ""}] * 1000
    long = narrow.send("POST", "/v1/grade", {"code": "import time; time.sleep(0.1)", "cases": cases})
    until(lambda: narrow.metric("running") == 1)
    with hutch.connect(narrow.url, BOB) as other:
        assert other.grade(ADD).score == 0.5
    assert narrow.metric("running") + narrow.metric("queued") == 1
    long.close()
    until(lambda: narrow.metric("running") + narrow.metric("queued") == 0)


@pytest.mark.slow
def test_a_supervisor_that_dies_fails_the_task_and_not_the_server(tmp_path):

    with Server(tmp_path, "--concurrency=1") as server:
        running = server.send("POST", "/v1/grade", SLOW)
        until(lambda: server.metric("running") == 1)
        for pid in server.supervisors():
            os.kill(pid, signal.SIGKILL)
        assert read_reply(running.sock).status in (500, 503)
        running.close()
        until(lambda: server.post("/v1/grade", ADD).status == 200)
