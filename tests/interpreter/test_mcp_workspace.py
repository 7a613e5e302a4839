"""`hutch mcp`: commands, processes and files, and what is left after a limit."""

import asyncio
import os
import re

import pytest

from interpreter.test_mcp import converse, sdk, text
from support import cli

__all__ = ["sdk"]

HOG = "import time; held = b'x' * (300 << 20); time.sleep(20)"


async def refusal(call, tool, **arguments):
    answer = await call(tool, **arguments)
    assert answer.is_error
    return text(answer)


def test_commands_and_processes(sdk):
    async def talk(call, _):
        await call("run_python", code="import os; os.mkdir('in'); open('in/a', 'w').write('from python')")
        assert (
            text(await call("run_command", command="cat a", cwd="in")) == "status: ok\n[stdout]\nfrom python"
        )
        failed = await refusal(call, "run_command", command="echo bad >&2; exit 3")
        assert failed == "status: error; exit code 3\n[stderr]\nbad"
        assert "nowhere" in await refusal(call, "run_command", command="true", cwd="nowhere")
        assert "positive" in await refusal(call, "run_command", command="true", timeout=0)
        own = await refusal(call, "run_command", command="sleep 20", timeout=0.1)
        assert "(timeout) of 100ms; raise it with the argument timeout" in own
        capped = await refusal(call, "run_command", command="sleep 20", timeout=600)
        assert "(timeout) of 2s; the user can raise it with hutch mcp --timeout" in capped

        started = text(await call("start_process", command="read line; echo got $line"))
        pid = int(re.fullmatch(r"process (\d+) is running \(no new output\)", started)[1])
        ended = text(await call("read_process", pid=pid, input="it\n", wait=30))
        assert ended == f"process {pid} exited with code 0\n[output]\ngot it"
        pid = int(text(await call("start_process", command="sleep 20")).split()[1])
        assert f"it has: {pid}" in await refusal(call, "stop_process", pid=1)
        assert "killed by signal 9" in text(await call("stop_process", pid=pid))

    converse(talk, "--timeout", "2", sdk=sdk)


@pytest.mark.slow
def test_reading_editing_and_listing(sdk):
    async def talk(call, _):
        await call("put_file", path="/tmp/d/a.py", content="one\r\ntwo\r\ntwo\r\n")
        assert "2 times" in await refusal(call, "edit_file", path="/tmp/d/a.py", old="two", new="2")
        assert "does not have" in await refusal(call, "edit_file", path="/tmp/d/a.py", old="six", new="6")
        assert not (await call("edit_file", path="/tmp/d/a.py", old="one\ntwo", new="1\ntwo")).is_error
        edited = await call("edit_file", path="/tmp/d/a.py", old="two", new="2", replace_all=True)
        assert text(edited) == "replaced 2 places in /tmp/d/a.py"
        assert text(await call("get_file", path="/tmp/d/a.py")) == "1\r\n2\r\n2\r\n"
        part = await call("read_file", path="/tmp/d/a.py", first_line=2, lines=1)
        assert text(part) == "2\t2\n[line 3 of 3 is next]"

        await call(
            "run_command",
            command="mkdir e; ln -s a.py b; seq 1000 >e/n; head -c 5m /dev/full >z",
            cwd="/tmp/d",
        )
        assert text(await call("list_dir", path="/tmp/d")) == "a.py (9 B)\nb -> a.py\ne/\nz (5 MiB)"
        assert text(await call("list_files", path="/tmp/d")) == "a.py\ne/n\nz"
        long = text(await call("read_file", path="/tmp/d/e/n"))
        assert len(long) <= 300 and re.search(r"\n(\d+)\t\1\n\[line \d+ of 1000 is next\]$", long)
        assert "over 4 MiB" in await refusal(call, "get_file", path="/tmp/d/z")
        assert "ends at line 3" in await refusal(call, "read_file", path="/tmp/d/b", first_line=4)
        await call("put_file", path="bytes", content="AP8=", encoding="base64")
        assert "not UTF-8" in await refusal(call, "read_file", path="bytes")

    converse(talk, "--max-chars", "300", sdk=sdk)


@pytest.mark.slow
def test_paths_are_the_guests_and_never_the_hosts(tmp_path):
    (tmp_path / "shown").mkdir()
    for path in ("shown/a", "hidden"):
        (tmp_path / path).write_text("decoy")

    async def talk(call, _):
        assert text(await call("read_file", path=str(tmp_path / "shown/a"))) == "1\tdecoy"
        await refusal(call, "read_file", path=str(tmp_path / "hidden"))
        await refusal(call, "edit_file", path=str(tmp_path / "shown/a"), old="decoy", new="changed")

    converse(talk, "--mount", f"{tmp_path}/shown:{tmp_path}/shown")
    assert (tmp_path / "shown/a").read_text() == "decoy"


@pytest.mark.slow
def test_files_can_be_fetched_with_no_room_for_a_process():
    async def talk(call, _):
        await call("put_file", path="a", content="kept")
        assert "raise processes" in await refusal(call, "run_command", command="true")
        assert text(await call("get_file", path="a")) == "kept"

    converse(talk, "--processes", "1")


MAKE = "mkdir -p d/empty; echo kept >d/a; ln -s d/a link; printf 'echo ran' >tool; chmod 755 tool; : >blank"
CHECK = "cat link blank; ./tool; ls -d d/empty"


@pytest.mark.parametrize(
    "flags",
    [
        ["--fresh"],
        pytest.param(["--isolation", "gvisor"], marks=[pytest.mark.slow, pytest.mark.needs_namespaces]),
    ],
)
def test_the_files_outlive_a_session_that_ends_at_a_limit(flags):
    """With these flags there are no checkpoints, so the limit is not undone."""

    async def talk(call, _):
        await call("run_command", command=MAKE)
        await call("run_python", code="kept = 1")
        child = text(await call("run_command", command=f'python -c "{HOG}"'))
        assert "(memory) of 128m; the user can raise it with hutch mcp --memory" in child
        assert text(await call("run_python", code="kept")).endswith("1")
        for _ in range(2):
            verdict, note = (await refusal(call, "run_python", code=HOG)).splitlines()
            assert "(memory) of 128m; the user can raise it with hutch mcp --memory" in verdict
            assert note.endswith(
                "with the files of the working folder, but no variables or background processes"
            )
            assert text(await call("run_command", command=CHECK)).endswith("\nkept\nran\nd/empty")
        assert "NameError" in await refusal(call, "run_python", code="kept")

    converse(talk, "--memory", "128m", *flags)


@pytest.mark.slow
def test_a_file_that_cannot_be_kept_is_named():
    async def talk(call, _):
        await call("put_file", path="z", content="kept")
        await call("run_command", command="truncate -s 110m sparse")
        assert (
            (await refusal(call, "run_python", code=HOG))
            .splitlines()[1]
            .endswith("could not be kept: sparse")
        )
        assert text(await call("list_files")) == "z"

    converse(talk, "--fresh", "--memory", "128m")


@pytest.mark.slow
@pytest.mark.needs_namespaces
@pytest.mark.parametrize("target", ["/workspace", "/workspace/repo", "/repo"])
def test_the_changes_to_an_overlay_outlive_it_too(tmp_path, target):
    (tmp_path / "gone").mkdir()
    for name in ("same", "edited", "gone/a"):
        (tmp_path / name).write_text("old\n")

    async def talk(call, _):
        await call("put_file", path="note", content="mine")
        await call("run_command", command=f"rm -r gone; echo new >edited; {MAKE}", cwd=target)
        assert "could not" not in await refusal(call, "run_python", code=HOG)
        seen = text(
            await call("run_command", command="cat same edited link; ./tool; test ! -e gone", cwd=target)
        )
        assert seen == "status: ok\n[stdout]\nold\nnew\nkept\nran"
        assert text(await call("get_file", path="note")) == "mine"

    converse(talk, "--fresh", "--memory", "128m", "--overlay", f"{tmp_path}:{target}")
    assert (tmp_path / "edited").read_text() == "old\n"


@pytest.mark.slow
@pytest.mark.alone
def test_cancelling_a_command_ends_only_that_command(sdk):
    async def talk(call, _):
        await call("run_python", code="kept = 7")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(call("run_command", command="echo $$ >pid; exec sleep 100"), 2)
        gone = await call("run_command", command="while kill -0 $(cat pid); do sleep 0.1; done", timeout=30)
        assert not gone.is_error
        assert text(await call("run_python", code="kept")).endswith("7")

    converse(talk, sdk=sdk)


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_a_session_survives_what_would_end_it():
    async def talk(call, tools):
        assert "is undone" in tools["run_python"].description
        await call("run_command", command=MAKE)
        await call("run_python", code="kept = (n for n in range(9)); next(kept)")
        await call("start_process", command="sleep 100")
        for n, code in enumerate([HOG, "import ctypes; ctypes.string_at(0)", "sum(range(10**10))"], 1):
            answer = await refusal(call, "run_python", code=f"next(kept); open('d/a', 'w')\n{code}")
            assert "rolled back" in answer
            assert ("Background processes were killed" in answer) == (n == 1)
            assert text(await call("run_python", code="next(kept)")).endswith(str(n))
        assert text(await call("run_command", command=CHECK)).endswith("\nkept\nran\nd/empty")

    converse(talk, "--memory", "128m", "--timeout", "5")


def test_the_repl_keeps_the_files_too():
    typed = f"open('a', 'w').write('kept');\n{HOG}\nopen('a').read()\n"
    done = cli("repl", "--fresh", "--memory", "128m", input=typed)
    assert done.stdout == "'kept'\n"
    assert "memory limit of 128m; raise it with --memory" in done.stderr
    assert "a new session, with the files of the working folder" in done.stderr


def limits_with(*flags):
    found = {}

    async def talk(_, tools):
        found.update(re.findall(r"(\w+)=(\w+)", tools["run_python"].description))

    converse(talk, *flags)
    return [found[name] for name in ("memory", "disk", "processes", "cpus", "timeout")]


@pytest.mark.slow
def test_the_defaults_are_larger_but_within_the_totals():
    cpus = str(min(4, len(os.sched_getaffinity(0))))
    assert limits_with("--total-memory", "16g", "--total-processes", "4096") == [
        "4g",
        "1g",
        "512",
        cpus,
        "10m",
    ]
    small = ["--total-memory", "2g", "--total-processes", "200", "--cpus", "1", "--timeout", "5"]
    assert limits_with(*small) == ["1g", "512m", "100", "1", "5s"]
