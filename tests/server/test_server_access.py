"""Who may use the server, and what it needs in order to start."""

import base64
import subprocess

import pytest

from server.serving import ALICE, BOB, HUTCH, PATIENCE_S, environment

RUN = {"code": "print(1)"}


def refusal(folder, *flags, **env):
    command = [HUTCH, "serve", "--listen=127.0.0.1:0", *flags]
    done = subprocess.run(command, env=environment(folder, **env), capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == 125
    return done.stderr.decode()


@pytest.mark.parametrize("key", [None, "wrong", ALICE[:-1], ALICE + "f", ALICE * 2, ALICE.upper(), "alice"])
def test_only_a_whole_key_will_do(server, key):
    for reply in (server.post("/v1/run", RUN, key=key), server.get("/metrics", key=key)):
        assert reply.problem == (401, "unauthorized")
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert server.get("/healthz", key=key).json == {"status": "ok"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"bearer  {BOB} "},
        {"x-api-key": BOB},
        {"Authorization": "Basic " + base64.b64encode(f"anyone:{BOB}".encode()).decode()},
    ],
)
def test_the_ways_to_send_a_key(server, headers):
    assert server.post("/v1/run", RUN, key=None, headers=headers).json["stdout"] == "1\n"


@pytest.mark.parametrize("headers", [{"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}])
def test_a_page_is_refused_even_with_a_key(server, headers):
    for method in ("POST", "OPTIONS"):
        reply = server.request(method, "/v1/run", RUN, headers=headers)
        assert reply.problem == (403, "forbidden")
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_page_cannot_drive_an_open_server(serve):
    server = serve("--no-auth", keys=False)

    def status(**headers):
        return server.post("/v1/run", RUN, key=None, headers=headers).status

    assert status() == status(Host="localhost:1") == status(Host="[::1]:1") == 200
    assert status(**{"Content-Type": "Application/JSON; charset=utf-8"}) == 200
    assert status(Origin=server.url) == status(Host="page.invalid") == status(Host="127.0.0.1.invalid") == 403
    for form in ("text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", None):
        assert status(**{"Content-Type": form}) == 415
    assert server.post("/run_code", RUN).problem == server.get("/health").problem == (404, "not_found")


def test_a_key_in_the_environment_goes_no_further(serve):
    server = serve(keys=False, env={"HUTCH_API_KEY": BOB})
    assert server.post("/v1/run", RUN).status == 401
    assert BOB not in server.run("import os; print(os.environ)", key=BOB)["stdout"]


def test_a_key_file_may_be_saved_any_way(serve, tmp_path):
    text = f"\ufeff# keys\r\n\r\n  {ALICE}  # no name\r\nteam\t{BOB}"
    (tmp_path / "keys").write_bytes(text.encode())
    server = serve("--key-file", str(tmp_path / "keys"), keys=False)
    server.run("", key=ALICE)
    server.run("", key=BOB)
    assert [entry["tenant"] for entry in server.logged("request")] == ["key-1", "team"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# none\n", "no key"),
        (f"a {BOB}\nb {BOB}\n".encode(), "line 2"),
        (f"a b {BOB}\n".encode(), "NAME KEY"),
        (BOB.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_key_file_is_named_but_not_quoted(tmp_path, content, cause):
    (tmp_path / "keys").write_bytes(content)
    message = refusal(tmp_path, "--key-file", str(tmp_path / "keys"))
    assert cause in message and BOB not in message


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        ([], {}, "--no-auth"),
        ([], {"HUTCH_API_KEY": ""}, "--no-auth"),
        (["--no-auth"], {"HUTCH_API_KEY": BOB}, "--no-auth"),
        (["--key-file=absent"], {}, "absent"),
        (["--no-auth", "--listen=127.0.0.1:http"], {}, "HOST:PORT"),
        (["--no-auth", "--compat=piston"], {}, "sandboxfusion"),
        (["--no-auth", "--queue=0"], {}, "--queue"),
        (["--no-auth", "extra"], {}, "extra"),
        (["--no-auth", "--allow-no-cgroup", "--preload=absent_module"], {}, "absent_module"),
    ],
)
def test_it_will_not_start_on_a_mistake(tmp_path, flags, env, cause):
    assert cause in refusal(tmp_path, *flags, **env)


def test_a_port_in_use_is_named(server, tmp_path):
    assert "in use" in refusal(tmp_path, "--no-auth", f"--listen={server.port}")


def test_it_needs_a_cgroup_unless_that_is_waived(serve, tmp_path):
    assert "--allow-no-cgroup" in refusal(tmp_path, "--no-auth", "--cgroup-parent=none")
    assert "cgroup" not in serve("--cgroup-parent=none").run("")["sandbox"]["layers"]
