import os

import e2b
import pytest
from common import IS_PINNED, until

STATE = "import os; x, open('note').read(), os.environ['A']"


@pytest.fixture
def box(sdk):
    box = sdk.create(envs={"A": "a"}, metadata={"m": "1"})
    box.run_code("x = 1")
    box.commands.run("echo -n one > note")
    return box


def test_pause_and_resume(sdk, box):
    context = box.create_code_context(cwd="/tmp")
    box.run_code("y = 5", context=context)
    box.pause()
    assert (box.get_info().state, box.is_running()) == (e2b.SandboxState.PAUSED, False)
    assert not box.pause() or IS_PINNED
    paused = sdk.list(query=e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])).next_items()
    assert [each.sandbox_id for each in paused] == [box.sandbox_id]
    with pytest.raises(e2b.TimeoutException, match="paused"):
        box.commands.run("true")
    again = sdk.connect(box.sandbox_id)
    assert (again.run_code(STATE).text, box.run_code("y", context=context).text) == ("(1, 'one', 'a')", "5")
    assert again.commands.run("echo $A; cat note").stdout == "a\none"


def test_a_command_outlasts_a_pause(box):
    handle = box.commands.run("while sleep 0.01; do date +%s.%N >> beats; done", background=True)
    until(lambda: box.files.exists("beats"))
    box.pause()
    box.connect()
    count = len(box.files.read("beats"))
    until(lambda: len(box.files.read("beats")) > count)
    assert handle.kill()


def test_a_timeout_can_pause_and_a_request_resume(sdk):
    box = sdk.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    box.run_code("x = 1")
    box.set_timeout(0)
    until(lambda: box.get_info().state == e2b.SandboxState.PAUSED)
    assert (box.run_code("x").text, box.get_info().state) == ("1", e2b.SandboxState.RUNNING)


def test_a_snapshot_outlives_its_sandbox(sdk, box):
    snapshot = box.create_snapshot(name="first")
    box.run_code("x = 2; open('note', 'w').write('two')")
    assert [(each.snapshot_id, each.names) for each in box.list_snapshots().next_items()] == [
        (snapshot.snapshot_id, ["first"])
    ]
    box.kill()
    assert sdk.create(snapshot.snapshot_id).run_code(STATE).text == "(1, 'one', 'a')"
    copy = sdk.create("first", envs={"A": "b"})
    assert (copy.run_code(STATE).text, copy.commands.run("echo $A").stdout) == ("(1, 'one', 'b')", "b\n")
    other = {"api_key": os.environ["OTHER_KEY"]}
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        sdk.create(snapshot.snapshot_id, **other)
    assert [sdk.delete_snapshot(snapshot.snapshot_id, **key) for key in (other, {}, {})] == [
        False,
        True,
        False,
    ]
    assert copy.run_code("x").text == "1"


def test_a_snapshot_names_what_it_cannot_keep(box):
    handle = box.commands.run("sleep 100", background=True)
    with pytest.raises(e2b.SandboxException, match=r"cannot keep .*sleep 100"):
        box.create_snapshot()
    assert (handle.kill(), box.run_code("x").text) == (True, "1")


if not IS_PINNED:

    def test_forks_are_independent(box):
        first, second = box.fork(count=2)
        first.run_code("x = 2; open('note', 'w').write('two')")
        found = [each.run_code(STATE).text for each in (first, second, box)]
        assert found == ["(2, 'two', 'a')", "(1, 'one', 'a')", "(1, 'one', 'a')"]
        assert second.get_info().metadata == {"m": "1"}
