import threading

import e2b
import pytest
from common import IS_PINNED, until


def test_a_command(box):
    out, err = [], []
    done = box.commands.run(
        "echo $A é; pwd; cat; echo no >&2",
        envs={"A": "1"},
        cwd="/tmp",
        on_stdout=out.append,
        on_stderr=err.append,
    )
    assert (done.stdout, done.stderr, done.exit_code) == ("1 é\n/tmp\n", "no\n", 0)
    assert ("".join(out), "".join(err)) == (done.stdout, done.stderr)
    with pytest.raises(e2b.CommandExitException) as failed:
        box.commands.run("echo why >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr, failed.value.error) == (3, "why\n", "exit status 3")
    with pytest.raises(e2b.InvalidArgumentException, match="/absent"):
        box.commands.run("true", cwd="/absent")


def test_long_output_arrives_whole(box):
    count = 1_500_000  # more than the server's `output`
    assert box.commands.run(f"seq {count}").stdout == "".join(f"{n + 1}\n" for n in range(count))


def test_a_background_command_is_listed_and_killed(box):
    handle = box.commands.run("sleep 100", background=True, envs={"A": "1"})
    [listed] = box.commands.list()
    assert (listed.pid, listed.args[-1], listed.envs) == (handle.pid, "sleep 100", {"A": "1"})
    assert (handle.kill(), box.commands.list(), box.commands.kill(handle.pid)) == (True, [], False)
    with pytest.raises(e2b.CommandExitException, match="-1") as failed:
        handle.wait()
    assert failed.value.error == "signal: killed"


def test_stdin_and_a_second_client(sdk, box):
    first = box.commands.run("cat", background=True, stdin=True)
    second = sdk.connect(box.sandbox_id).commands.connect(first.pid)
    box.commands.send_stdin(first.pid, "a")
    if IS_PINNED:
        box.commands.send_stdin(first.pid, "bc")
    else:
        first.send_stdin(b"b")
        e2b.Sandbox.connect(box.sandbox_id).commands.stream_input(first.pid, ["", "c"])
    box.commands.close_stdin(first.pid)
    assert (first.wait().stdout, second.wait().stdout) == ("abc", "abc")
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(first.pid)


def test_a_command_outlasts_its_client_but_not_its_timeout(box):
    handle = box.commands.run("read line; echo $line", background=True, stdin=True)
    handle.disconnect()
    again = box.commands.connect(handle.pid)
    box.commands.send_stdin(handle.pid, "still here\n")
    assert again.wait().stdout == "still here\n"
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 100", timeout=0.5)
    until(lambda: box.commands.list() == [])


def test_a_daemon_runs_on_between_calls(box):
    box.commands.run("(sleep 0.2; touch later) >/dev/null 2>&1 &")
    until(lambda: read_or_none(box, "later") == "")  # reading a file does not wake a paused session


def read_or_none(box, path):
    try:
        return box.files.read(path)
    except e2b.NotFoundException:
        return None


def test_a_terminal(box, is_async):
    seen = bytearray()
    shell = box.pty.create(
        e2b.PtySize(rows=24, cols=80), timeout=0, **({"on_data": seen.extend} if is_async else {})
    )
    waiter = threading.Thread(target=lambda: shell.wait(**({} if is_async else {"on_pty": seen.extend})))
    waiter.start()

    def type_in(keys, wanted):
        box.pty.send_stdin(shell.pid, keys)
        until(lambda: wanted in seen)

    type_in(b"stty size; echo $TERM\n", b"24 80\r\nxterm-256color")
    box.pty.resize(shell.pid, e2b.PtySize(rows=40, cols=120))
    type_in(b"stty size\n", b"40 120")
    type_in(b"python -c 'import time; print(6 * 7); time.sleep(100)'\n", b"42\r\n")
    type_in(b"\x03", b"KeyboardInterrupt")
    assert b"job control" not in seen
    box.pty.send_stdin(shell.pid, b"exit 0\n")
    waiter.join()
    assert box.pty.kill(shell.pid) is False
