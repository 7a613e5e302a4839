import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hutch
from support import wait_until
from workspace.shells import HEARTBEAT, ON_EVERY_TIER_WITH_PROCESSES, is_beating

pytestmark = ON_EVERY_TIER_WITH_PROCESSES


def test_a_command_shares_files_with_the_python_state(session):
    session.run("open('in', 'w').write('tea'); kept = 1")
    result = session.exec("tr a-z A-Z < in > out; echo said; echo warned >&2; exit 3")
    assert (result.status, result.exit_code, result.stdout, result.stderr) == (
        "error",
        3,
        "said\n",
        "warned\n",
    )
    assert result.files == {"out": b"TEA"}
    result = session.run("open('out').read(), kept")
    assert (result.value, result.files) == (["TEA", 1], {})


def test_a_list_is_not_read_by_a_shell(session):
    assert session.exec(["printf", "%s|", "$HOME", "a b", ""]).stdout == "$HOME|a b||"
    missing = session.exec(["no-such-program"])
    assert (missing.exit_code, missing.stderr) == (127, "no-such-program: command not found\n")
    session.write_file("plain", "")
    assert session.exec(["./plain"]).exit_code == 126
    killed = session.exec("kill -TERM $$")
    assert (killed.status, killed.exit_code, killed.signal) == ("crashed", None, 15)


def test_stdin_cwd_and_env(tier_box):
    data = bytes(range(256)) * 2000
    with tier_box.session(env={"A": "session"}) as session:
        assert session.exec("cat", stdin=data).stdout_bytes == data
        assert session.exec("cat").stdout == ""
        assert session.exec("true", stdin=data).ok
        session.make_dir("sub")
        assert (
            session.exec('echo "${PWD##*/} $A $B"', cwd="sub", env={"B": "own"}).stdout == "sub session own\n"
        )
        assert session.exec('echo "$B"').stdout == "\n"
        with pytest.raises(FileNotFoundError, match='in "absent"'):
            session.exec("true", cwd="absent")


def test_a_command_starts_as_from_a_shell(session):
    """A pipeline's writer dies quietly, and the interpreter has no child that it did not start."""
    assert session.exec("yes | head -n 1").stderr == ""
    assert session.run("import os; os.waitpid(-1, os.WNOHANG)").error.type == "ChildProcessError"
    session.exec("python -c 'import os; print(os.get_inheritable(0), end=str())' > python")
    assert session.read_file("python") == b"True"


def test_git_and_the_compiler_work(session, tier):
    session.write_file("a.c", "int main(void) { return 42; }")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm first"
    assert session.exec(f"{commit} && git log --format=%s").stdout == "first\n"
    assert session.exec("cc a.c && ./a.out").exit_code == (127 if tier.name == "microvm" else 42)


def test_output_comes_as_it_is_written(session, tier):
    seen = threading.Event()
    with ThreadPoolExecutor() as pool:
        waiting = "echo early; until [ -e go ]; do sleep 0.01; done"
        command = pool.submit(session.exec, waiting, on_output=lambda *_: seen.set())
        assert seen.wait(60 * tier.patience)
        session.write_file("go", "")
        assert command.result().stdout == "early\n"


def test_more_commands_than_concurrency_run_at_once_and_beside_a_snippet(session):
    session.exec("true")
    meet = "touch {}; until [ -e a -a -e b -a -e c -a -e d -a -e e ]; do sleep 0.05; done"
    snippet = "import os, time\nopen('e', 'w')\nwhile len(os.listdir()) < 5: time.sleep(0.05)"
    with ThreadPoolExecutor(5) as pool:
        started = [
            pool.submit(session.run, snippet),
            *(pool.submit(session.exec, meet.format(n)) for n in "abcd"),
        ]
        assert [each.result().status for each in started] == ["ok"] * 5


def test_a_timeout_ends_the_whole_tree_and_nothing_else(session, tier):
    session.run("kept = 1")
    session.start(HEARTBEAT.format("other"))
    session.write_file("beat", HEARTBEAT.format("$1"))
    # With no /proc, landlock isolation can find only the command's process group.
    children = {"child": "sh beat child &", "orphan": "(sh beat orphan &);"}
    if "namespaces" not in tier.lacks:
        children["daemon"] = "(setsid sh beat daemon &);"
    for seconds in 0.3, 3, 30:  # a busy host may not have started them all in time
        result = session.exec(f"{' '.join(children.values())} sleep 600", timeout=seconds * tier.patience)
        assert (result.status, result.limits_hit, result.session_ended) == ("timeout", ["timeout"], False)
        if {*children, "other"} <= set(session.list_files()):
            break
    assert [name for name in children if is_beating(session, name, tier)] == []
    wait_until(lambda: is_beating(session, "other", tier))
    assert session.run("kept").value == 1


def test_cancelling_a_task_ends_only_its_command(tier):
    async def main():
        async with hutch.AsyncSandbox(**tier.options) as box, box.session() as session:
            started = asyncio.Event()
            command = "echo >> beat; echo; " + HEARTBEAT.format("beat")
            task = asyncio.ensure_future(session.exec(command, on_output=lambda *_: started.set()))
            await started.wait()
            task.cancel()
            sizes = f"sleep {0.2 * tier.patience}; wc -c < beat; " * 2
            return (await session.exec(sizes)).stdout.split(), task.cancelled()

    (first, second), cancelled = asyncio.run(main())
    assert first == second and cancelled


def test_a_command_has_its_own_limits(session, tier):
    loud = session.exec("head -c 3000000 /dev/zero; sleep 60", output=1000)
    assert (loud.status, len(loud.stdout_bytes), loud.truncated) == ("output_limit", 1000, True)
    busy = session.exec(["python", "-c", "for _ in range(10**9): pass"], cpu_time=0.1)
    assert (busy.status, busy.limits_hit, busy.session_ended) == ("cpu_limit", ["cpu_time"], False)
    assert session.exec("echo fine").stdout == "fine\n"


def test_what_a_command_leaves_running_does_not_hold_it_up_and_may_print(session, tier):
    assert session.exec("(" + HEARTBEAT.format("beat; echo noise") + ") & sleep 0.1").ok
    wait_until(lambda: "beat" in session.list_files() or not session.exec("sleep 0.1").ok)
    wait_until(lambda: is_beating(session, "beat", tier))


def test_closing_the_session_ends_its_commands(session, tier):
    started = threading.Event()
    with ThreadPoolExecutor() as pool:
        command = pool.submit(session.exec, "echo; sleep 60", on_output=lambda *_: started.set())
        assert started.wait(60 * tier.patience)
        session.close()
        assert (command.result().status, command.result().session_ended) == ("cancelled", True)
    with pytest.raises(hutch.SessionEndedError):
        session.exec("true")


def test_a_command_in_a_sandbox_of_its_own(tier_box, tier):
    result = tier_box.exec("cat in - > ../out; exit 2", files={"sub/in": "a"}, stdin="b", cwd="sub")
    assert (result.exit_code, result.files) == (2, {"out": b"ab"})
    assert tier_box.exec(["no-such-program"]).exit_code == 127
    assert tier_box.exec(["sleep", "60"], timeout=0.1 * tier.patience).status == "timeout"


def test_a_background_process_talks_and_ends(session, tier):
    process = session.start(
        ["python", "-uc", "import sys\nfor line in sys.stdin: print(line[::-1].strip())\nexit(4)"]
    )
    process.write("é1\n")
    assert process.read(timeout=60 * tier.patience).startswith("1é")
    assert process.poll() is None
    assert [(each.pid, each.command[:6]) for each in session.processes()] == [(process.pid, "python")]
    with pytest.raises(TimeoutError):
        process.wait(timeout=0.01)
    process.write("ab\n")
    process.close_stdin()
    assert (process.wait(), process.read().strip(), process.read(), session.processes()) == (4, "ba", "", [])
    with pytest.raises(hutch.OptionError, match="Broken pipe"):
        process.write("late")
    with pytest.raises(FileNotFoundError):
        session.start(["no-such-program"])


def test_signals(session, tier):
    polite = session.start("trap 'exit 7' TERM; echo; sleep 60 & wait")
    polite.read(timeout=60 * tier.patience)
    polite.kill(15)
    assert polite.wait() == 7
    tree = session.start(f"({HEARTBEAT.format('beat')}) & sleep 60")
    wait_until(lambda: "beat" in session.list_files(), 60 * tier.patience)
    tree.kill()
    assert tree.returncode == -9 and not is_beating(session, "beat", tier)


def test_unread_output_keeps_its_end(session):
    process = session.start("seq 100000", output=2000)
    process.wait()
    text = process.read()
    assert (len(text), text[-7:], process.truncated) == (1000, "100000\n", True)


SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
for _ in range(3):
    with listener.accept()[0] as connection:
        connection.sendall(connection.makefile("rb").read()[::-1])
"""


def exchange(address, data):
    with socket.create_connection(address, timeout=300) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_forward_carries_both_ways_until_it_is_left(session, tier):
    session.start(["python", "-c", SERVER]).read(timeout=60 * tier.patience)
    data = bytes(range(256)) * 6000
    with session.forward(8000) as address, session.forward(8001) as unused:
        assert address[0] == "127.0.0.1"
        assert exchange(address, data) == data[::-1]
        assert exchange(address, b"ab") == b"ba"
        with socket.create_connection(unused, timeout=300) as connection:
            assert connection.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        exchange(address, b"")


def test_forward_with_asyncio(tier):
    async def main():
        async with hutch.AsyncSandbox(**tier.options) as box, box.session() as session:
            await (await session.start(["python", "-c", SERVER])).read(timeout=60 * tier.patience)
            async with session.forward(8000) as address:
                return await asyncio.to_thread(exchange, address, b"abc")

    assert asyncio.run(main()) == b"cba"
