"""What deepagents' suite leaves out."""

import time

import pytest
import scripted
from deepagents import create_deep_agent

import hutch
from hutch.deepagents import HutchBackend


@pytest.fixture(scope="module", params=["local", "remote"])
def box(request):
    is_local = request.param == "local"
    with hutch.Sandbox(timeout="5m") if is_local else hutch.connect(request.getfixturevalue("server")) as box:
        yield box


@pytest.fixture
def backend(box):
    with HutchBackend(box, memory="128m", output="1m", files={"d/a.py": "", "d/.b": ""}) as backend:
        yield backend


def test_a_long_result_is_kept_where_the_model_can_read_it(backend):
    kept = f"{backend.artifacts_root}/large_tool_results/call0"
    model = scripted.langchain_model(
        ("execute", {"command": "seq 100000"}),
        ("read_file", {"file_path": kept, "offset": 54320, "limit": 1}),
    )
    _, _, preview, _, part, _ = create_deep_agent(model, backend=backend).invoke({"messages": "Go."})[
        "messages"
    ]
    assert kept in preview.text and len(preview.text) < 5000
    assert "54321" in part.text


def test_commands_are_bash_and_their_streams_stay_in_order(backend):
    answer = backend.execute("echo {1..2}; echo 3 >&2; echo 4; exit 5")
    assert (answer.output, answer.exit_code) == ("1 2\n3\n4\n", 5)


def test_glob_and_write_do_what_deepagents_documents(backend):
    assert [each["path"] for each in backend.glob("?.p[xy]", "/workspace/d").matches] == ["/workspace/d/a.py"]
    assert [each["path"] for each in backend.glob(".*", "/workspace/d").matches] == ["/workspace/d/.b"]
    assert backend.write("/workspace/d/a.py", "new").error is None
    assert backend.session.read_file("d/a.py") == b"new"


def test_the_model_is_told_of_each_limit_and_can_go_on(backend):
    slow = backend.execute("echo begun; sleep 60", timeout=3)
    assert slow.exit_code == 124 and slow.output.endswith(
        "hutch: stopped at the time limit (timeout) of 3s\n"
    )
    loud = backend.execute("seq 1000000")
    assert loud.truncated and loud.exit_code != 0 and "output limit" in loud.output[-200:]
    large = backend.execute("python -c 'bytearray(300 << 20).center(400 << 20)'")
    assert large.exit_code == 137 and "memory limit" in large.output
    assert "120 KiB" in backend.execute("#" * 200_000).output
    assert backend.upload_files([("/a", b"")])[0].error == "permission_denied"
    assert backend.execute("echo alive", timeout=0).output == "alive\n"


def test_a_background_job_goes_on_between_calls(backend):
    backend.execute("(sleep 0.5; touch done) &")
    while "done" not in backend.session.list_files():  # which does not wake a paused session
        time.sleep(0.05)


def test_a_closed_backend_raises(backend):
    backend.close()
    with pytest.raises(hutch.SessionEndedError):
        backend.execute("true")


def test_the_wrong_kind_of_sandbox_is_named():
    with pytest.raises(hutch.OptionError, match=r"needs a hutch\.Sandbox"):
        HutchBackend(hutch.AsyncSandbox())
