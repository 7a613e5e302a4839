"""Runs, calls and streams."""

import base64
import json
import random

import pytest

from server.serving import BOB, SLEEPER, until


def b64(data):
    return base64.b64encode(data).decode()


def test_a_run_takes_every_field(server):
    code = (
        "import os, sys\n"
        "print(input(), sys.argv[1:], os.environ['COLOUR'], open('in/a.txt').read())\n"
        "open('out.bin', 'wb').write(open('b.bin', 'rb').read()[::-1])\n"
        "open('left.txt', 'w').close()\n"
    )
    result = server.run(
        code,
        stdin="héllo\n",
        args=["-v", ""],
        env={"COLOUR": "a=b"},
        files={"in/a.txt": "text"},
        files_base64={"b.bin": b64(b"\0\xff\x01")},
        collect=["*.bin"],
        timeout="1m",
        memory=128 << 20,
        cpus=None,
    )
    assert (result["status"], result["stdout"]) == ("ok", "héllo ['-v', ''] a=b text\n")
    assert result["files"] == {"out.bin": b64(b"\x01\xff\0")}


def test_an_empty_collect_returns_no_file(server):
    code = "open('a', 'w').write('x')"
    assert server.run(code)["files"] == {"a": b64(b"x")}
    assert server.run(code, collect=[])["files"] == {}


def test_bytes_go_in_and_out_exactly(server):
    data = random.Random(1).randbytes(3 << 20)
    result = server.run(
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())", stdin_base64=b64(data)
    )
    assert base64.b64decode(result["stdout_base64"]) == data


def test_what_the_guest_does_is_a_result(server):
    assert server.run("1 / 0")["error"]["type"] == "ZeroDivisionError"
    assert server.run(SLEEPER, timeout=0.05)["status"] == "timeout"


def test_a_call_loses_nothing(server):
    args = [7**200, -0.0, 1e300, "\ud800 \0 é😀\n", {"k": [None, True]}]
    result = server.run(
        "def f(*a, **k): return [a, k]", path="/v1/call", function="f", args=args, kwargs={"x": 1}
    )
    assert json.dumps(result["value"]) == json.dumps([args, {"x": 1}])


@pytest.mark.parametrize(
    "write",
    [
        lambda body: json.dumps(body, indent="\t").encode(),
        lambda body: json.dumps(body, indent=2).replace("\n", "\r\n").encode() + b"\r\n",
        lambda body: b"\xef\xbb\xbf " + json.dumps(body, ensure_ascii=False).encode(),
        lambda body: json.dumps(body, separators=(" , ", " : ")).replace('"code"', r'"\u0063ode"').encode(),
        lambda body: iter([json.dumps(body).encode()[:9], json.dumps(body).encode()[9:]]),
    ],
    ids=["tabs", "crlf", "bom", "spaces", "chunked"],
)
def test_json_may_be_written_any_way(server, write):
    body = {"code": "def f(x):\n\treturn x", "function": "f", "args": [{"é\\": ['"]', 1]}]}
    assert server.post("/v1/call", write(body)).json["value"] == {"é\\": ['"]', 1]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"[]", "object"),
        (b'{"code": "1",}', "at byte"),
        (b'{"code": "\xff"}', "not JSON"),
        (b'{"code": "1", "args": ' + b"[" * 300 + b"]" * 300 + b"}", "200 deep"),
        (b'{"code": "1", "code": "2"}', "once"),
        ({}, "code"),
        ({"code": 1}, "code: expected a string"),
        ({"code": "\ud800"}, "surrogate"),
        ({"code": "", "timeuot": 1}, "timeuot"),
        ({"code": "", "timeout": 0}, "timeout"),
        ({"code": "", "timeout": True}, "timeout"),
        ({"code": "", "memory": "lots"}, "memory"),
        ({"code": "", "args": [1]}, "args"),
        ({"code": "", "args": ["a\0b"]}, "NUL"),
        ({"code": "", "args": [""] * 10001}, "10000"),
        ({"code": "", "env": {"A=B": "c"}}, "env"),
        ({"code": "", "env": {"PYTHONHASHSEED": "x"}}, "PYTHONHASHSEED"),
        ({"code": "", "files": {"../up": ""}}, "../up"),
        ({"code": "", "files_base64": {"a.bin": "*"}}, "a.bin"),
        ({"code": "", "stdin": "", "stdin_base64": ""}, "stdin"),
        ({"code": "", "tools": ["f"]}, "stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(server, body, cause):
    reply = server.post("/v1/run", body)
    assert reply.problem == (400, "option")
    assert cause in reply.message


def test_each_limit_can_be_met_but_not_raised(server):
    limits = server.get("/v1/sandbox").json["limits"]
    assert (limits["memory"], limits["timeout"], limits["cpus"]) == (256 << 20, 120, 1)
    for name, ceiling in limits.items():
        assert server.run("", **{name: ceiling})["status"] == "ok"
        reply = server.post("/v1/run", {"code": "", name: ceiling + 1})
        assert reply.problem == (400, "option")
        assert name in reply.message and "ceiling" in reply.message


def test_a_request_cannot_set_the_operators_options(server, tmp_path):
    options = dict.fromkeys(["python", "rootfs", "image", "cgroup_parent"], str(tmp_path))
    options |= {"mounts": [f"{tmp_path}:/m"], "allow_hosts": ["a.invalid"], "preload": ["os"]}
    options |= {"site_packages": True, "isolation": "wasm", "concurrency": 9, "fresh": True}
    for path, body in (("/v1/run", {"code": ""}), ("/v1/sessions", {})):
        for name, value in options.items():
            assert "operator" in server.post(path, {**body, name: value}).message


def test_a_stream_shows_output_while_the_run_lasts_and_can_cancel_it(server):
    stream = server.occupy()
    assert server.post(f"/v1/runs/{stream.id}/cancel", key=BOB).problem == (404, "not_found")
    assert server.post(f"/v1/runs/{stream.id}/cancel").status == 204
    result = stream.wait_for("result")
    assert result["status"] == "cancelled" and result["stdout"].startswith("started")


def test_a_stream_keeps_characters_whole_and_text_as_text(server):
    text = "é😀\n\nevent: result\ndata: {}\n\n"
    code = f"import os, time\nfor b in {text.encode()[:7]}: os.write(1, bytes([b])); time.sleep(0.01)\n"
    events = list(server.stream(code + f"os.write(1, {text.encode()[7:]}); os.write(2, b'\\xf0\\x9f')"))
    assert "".join(data["text"] for name, data in events if name == "stdout") == text
    assert "".join(data["text"] for name, data in events if name == "stderr") == "\ufffd"
    assert [data["stdout"] for name, data in events if name == "result"] == [text]


def test_a_stream_ends_with_an_error_if_the_request_is_refused_late(server):
    [(name, data)] = server.stream("", files={"/etc/x": ""})
    assert (name, data["error"]["type"]) == ("error", "option")


def test_the_client_answers_tool_calls(server):
    code = "print(add(2**70, b=1))\ntry: add()\nexcept Exception as e: print(e)"
    stream = server.stream(code, tools=["add"])
    reply_path = f"/v1/runs/{stream.id}/tool-reply"
    assert stream.wait_for("tool_call") == {"name": "add", "args": [2**70], "kwargs": {"b": 1}}
    assert server.post(reply_path, {}).problem == (400, "option")
    assert server.post(reply_path, {"value": 2**70 + 1}).status == 204
    stream.wait_for("tool_call")
    assert server.post(reply_path, {"error": {"type": "TypeError", "message": "too few"}}).status == 204
    lines = stream.wait_for("result")["stdout"].splitlines()
    assert lines[0] == str(2**70 + 1) and "too few" in lines[1]


def test_a_tool_reply_that_nothing_awaits_is_refused(server):
    stream = server.occupy()
    assert server.post(f"/v1/runs/{stream.id}/tool-reply", {"value": 1}).problem == (409, "conflict")
    stream.close()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_run(server, stream):
    until(lambda: server.metric("running") == 0)
    before = server.metric("runs_total", status="cancelled")
    connection = server.send("POST", "/v1/run", {"code": SLEEPER, "stream": stream})
    until(lambda: server.metric("running") == 1)
    connection.close()
    until(lambda: server.metric("running") == 0)
    assert server.metric("runs_total", status="cancelled") == before + 1


@pytest.mark.parametrize(
    ("encoded", "decoded"),
    [
        ("", ""),
        ("+/+/aGk=", "fbffbf6869"),
        ("-_-_aGk", "fbffbf6869"),
        ("aG\r\nk=\r\n", "6869"),
        ("aA==", "68"),
        (" /+/", None),
        ("aGk=aGk=", None),
        ("aGkhb", None),
        ("aG!k", None),
        ("aGé", None),
        ("aGk=\0", None),
    ],
)
def test_base64_has_either_alphabet_and_optional_padding(server, encoded, decoded):
    code = "import sys; print(sys.stdin.buffer.read().hex(), end='')"
    reply = server.post("/v1/run", {"code": code, "stdin_base64": encoded})
    assert (reply.status, reply.json.get("stdout")) == (400 if decoded is None else 200, decoded)
