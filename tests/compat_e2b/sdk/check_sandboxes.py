import os
from datetime import datetime, timedelta, timezone

import e2b
import pytest
from common import IS_PINNED, examples, until


def ids(sdk, **options):
    pages, found = sdk.list(**options), []
    while pages.has_next:
        found += [each.sandbox_id for each in pages.next_items()]
    return found


def test_create_connect_and_kill(sdk):
    box = sdk.create(metadata={"who": 'é "x"'}, envs={"A": "1"}, timeout=100)
    info = box.get_info()
    assert (info.metadata, info.state, info.memory_mb) == ({"who": 'é "x"'}, e2b.SandboxState.RUNNING, 1024)
    assert 99 < (info.end_at - info.started_at).total_seconds() < 160
    box.files.write("note", "kept")
    again = sdk.connect(box.sandbox_id)
    assert again.commands.run("echo $A $HOME $PWD; cat note").stdout == "1 /home/user /home/user\nkept"
    assert (box.is_running(), box.kill(), box.is_running(), box.kill()) == (True, True, False, False)
    with pytest.raises(e2b.NotFoundException):
        sdk.connect(box.sandbox_id)
    for use in (
        lambda: box.commands.run("true"),
        lambda: box.files.read("note"),
        lambda: box.files.list("."),
    ):
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            use()


def test_the_examples_in_the_docs(capsys):
    for page in ("e2b.md", "clients.md"):
        exec(examples(page)[0], {})
    assert capsys.readouterr().out.split() == ["3", "6", "42"]


def test_the_plain_sdk_works_too():
    with e2b.Sandbox.create() as box:
        assert box.commands.run("echo hi").stdout == "hi\n"


def test_a_list_has_filters_and_pages(sdk):
    odd = {"a&b": "c=d %20+é"}
    made = [sdk.create(metadata={**odd, "n": str(n % 2)}).sandbox_id for n in range(3)]
    assert ids(sdk, limit=2) == made[::-1]
    assert ids(sdk, query=e2b.SandboxQuery(metadata={**odd, "n": "0"})) == [made[2], made[0]]
    assert ids(sdk, query=e2b.SandboxQuery(metadata={"n": "2"})) == []
    assert ids(sdk, query=e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])) == []
    if not IS_PINNED:
        assert ids(sdk, limit=1, order="asc") == made
        now, hour = datetime.now(timezone(timedelta(hours=5))), timedelta(hours=1)
        assert [len(ids(sdk, query=e2b.SandboxQuery(started_after=now + n * hour))) for n in (-1, 1)] == [
            3,
            0,
        ]


def test_a_timeout_can_be_moved_and_ends_the_sandbox(box):
    box.set_timeout(3000)
    assert box.get_info().end_at - datetime.now(timezone.utc) > timedelta(seconds=2900)
    box.connect(timeout=10)  # it only ever extends
    assert box.get_info().end_at - datetime.now(timezone.utc) > timedelta(seconds=2900)
    box.set_timeout(0)
    until(lambda: not box.is_running())


def test_another_key_sees_nothing(sdk, box):
    other = {"api_key": os.environ["OTHER_KEY"]}
    assert (ids(sdk, **other), ids(sdk)) == ([], [box.sandbox_id])
    for use in (sdk.connect, sdk.get_info):
        with pytest.raises(e2b.NotFoundException):
            use(box.sandbox_id, **other)
    assert (sdk.kill(box.sandbox_id, **other), box.is_running()) == (False, True)
    with pytest.raises(e2b.AuthenticationException, match="E2B_API_KEY"):
        sdk.create(api_key="e2b_" + "0" * 40)


def test_what_is_not_supported_says_so(sdk, box):
    for use, message in [
        (lambda: sdk.create("absent"), "no template or snapshot called"),
        (lambda: sdk.create(network={"allow_out": ["example.test"]}), "--allow-host decides"),
        (lambda: sdk.create(volume_mounts={"/data": "v"}), "volumeMounts: hutch does not support"),
        (lambda: box.commands.run("id", user="root"), "no root"),
        (lambda: box.files.write("a", "", user="root"), "no root"),
        (lambda: box.files.list(".", user="root"), "no root"),
        (lambda: box.run_code("1", language="r"), "runs python and bash"),
        (box.get_metrics, "does not support E2B's GET"),
    ]:
        with pytest.raises(e2b.SandboxException, match=message):
            use()
    assert box.commands.run("true", user="user").exit_code == 0
    if not IS_PINNED:
        with pytest.raises(e2b.SandboxException, match="over this server's ceiling of 1g"):
            sdk.create(memory_mb=2048)
        assert sdk.create(memory_mb=128).get_info().memory_mb == 128
        first, second = (sdk.create(idempotency_key="0123456789abcdef").sandbox_id for _ in range(2))
        assert first == second
