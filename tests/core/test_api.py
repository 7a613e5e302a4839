import asyncio
import dataclasses
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hutch
from support import cli, host
from support.processes import exit_code_from_a_fork

SLEEP = "import time; print('up'); time.sleep(60)"


def test_run_takes_keywords_of_both_kinds():
    result = hutch.run(
        "import os, sys; print(sys.argv[1:], os.environ['A'])", args=["-v"], env={"A": "é"}, fresh=True
    )
    assert (result.ok, result.stdout, result.sandbox.isolation) == (True, "['-v'] é\n", host.isolation())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.status = "error"


def test_a_run_s_settings_add_to_the_sandbox_s_and_may_raise_them():
    with hutch.Sandbox(env={"A": "1", "B": "1"}, disk="1m", memory="32m", output=10) as box:
        code = (
            "import os; open('f', 'wb').write(b'x' * 2**21); "
            "k = b'x' * 2**26; print(os.getenv('A') + os.getenv('B') * 20)"
        )
        assert (
            box.run(code, env={"B": "2"}, disk="4m", memory="128m", output="1k").stdout
            == "1" + "2" * 20 + "\n"
        )
        assert box.run(code).limits_hit == ["disk", "output"]


def test_only_new_and_changed_files_come_back(box):
    files = {"same": "a", "changed": b"a", "./deep/in.txt": "é", "main.py": "x = 5"}
    code = (
        "import main; open('changed', 'w').write('b'); open('deep/out', "
        "'w').write(open('deep/in.txt').read() * main.x)"
    )
    assert box.run(code, files=files).files == {"changed": b"b", "deep/out": "ééééé".encode()}
    assert list(box.run(code, files=files, collect=["**/out"]).files) == ["deep/out"]
    assert box.run(code, files=files, collect=[]).files == {}


def test_large_files_go_in_and_come_out(box):
    data = os.urandom(5 << 20)
    result = box.run("import shutil; shutil.copy('a', 'b'); shutil.copy('a', 'c')", files={"a": data})
    assert result.files == {"b": data, "c": data}
    assert (result.usage.peak_memory_bytes > 15 << 20) or not host.has_namespaces()  # or files are on disk


@pytest.mark.parametrize(
    "place",
    [
        None,
        *(
            pytest.param(place, marks=pytest.mark.needs_namespaces)
            for place in ("/data", "/workspace/data", "/tmp/a/b")
        ),
    ],
)
def test_a_private_folder_can_be_mounted_and_shows_changes(tmp_path, place):
    place = place or str(tmp_path)
    with hutch.Sandbox(mounts={tmp_path: place}) as box:
        for text in ("one", "two"):
            (tmp_path / "new").write_text(text)
            (tmp_path / "new").replace(tmp_path / "a")
            result = box.run(f"print(open('{place}/a').read())")
            assert (result.stdout, result.files) == (f"{text}\n", {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timeout": 0}, "timeout: 0 is out of range"),
        ({"memory": "lots"}, 'memory: cannot read "lots"'),
        ({"cpus": True}, "cpus"),
        ({"timout": 1}, '"timout"'),
        ({"files": {"../a": ""}}, "leaves the workspace"),
        ({"files": {"/etc/a": ""}}, "absolute"),
        ({"files": {"a": "", "a/b": ""}}, '"a/b"'),
        ({"files": {"a": 5}}, "text or bytes"),
        ({"files": {"a": bytes(9000)}, "disk": "8k"}, "raise disk"),
        ({"args": "-v"}, "a list"),
        ({"args": ["a\0"]}, "NUL"),
        ({"env": {"A=B": ""}}, "'='"),
        ({"python": "/absent/python"}, "cannot find /absent/python"),
        ({"python": "/bin/sh"}, "not an installed CPython"),
        ({"image": "absent"}, "hutch image build"),
        ({"mounts": {"/absent": "/a"}}, "/absent"),
        ({"mounts": {"/usr": "/proc/a"}}, "hutch needs"),
    ],
)
def test_a_wrong_option_names_the_cause(options, cause):
    with pytest.raises(hutch.OptionError, match=cause):
        hutch.run("", **options)


def test_oversized_code_is_refused(box):
    with pytest.raises(ValueError, match="16 MiB"):
        box.run("#" * (17 << 20))


def test_require_refuses_a_weaker_mode():
    with hutch.Sandbox(cgroup_parent="none", require=["seccomp"]) as box:
        assert "sampled_limits" in box.info.layers
    with pytest.raises(hutch.UnavailableError, match='"cgroup" is not in force'):
        hutch.Sandbox(cgroup_parent="none", require=["cgroup"])


def test_output_streams_while_the_program_runs_and_a_job_can_be_cancelled(box):
    seen, whole = [], threading.Event()

    def on_output(stream, text):
        seen.append((stream, text))
        whole.set()

    code = "import os, time; os.write(1, b'\\xc3'); time.sleep(0.05); os.write(1, b'\\xa9'); time.sleep(60)"
    job = box.submit(code, on_output=on_output)
    assert whole.wait(30)
    job.cancel()
    assert (job.result().status, job.result().stdout, seen) == ("cancelled", "é", [("stdout", "é")])


def test_time_in_the_queue_does_not_count():
    with hutch.Sandbox(concurrency=1) as box, ThreadPoolExecutor(2) as threads:
        started = threading.Event()
        first = threads.submit(
            box.run, "import time; print(); time.sleep(1.5)", on_output=lambda *_: started.set()
        )
        assert started.wait(30)
        start = time.monotonic()
        assert box.run("pass", timeout=0.7).ok
        assert (time.monotonic() - start > 0.7, first.result().ok) == (True, True)


def test_threads_get_their_own_answers(box):
    with ThreadPoolExecutor(16) as threads:
        outputs = list(threads.map(lambda n: box.run(f"print({n})").stdout, range(100)))
    assert outputs == [f"{n}\n" for n in range(100)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_use_the_sandbox_and_leaves_it_whole(box):
    assert (exit_code_from_a_fork(box), box.run("pass").ok) == (7, True)


def test_a_closed_sandbox_says_so():
    with hutch.Sandbox() as box:
        pass
    with pytest.raises(hutch.SandboxError, match="closed"):
        box.run("")


def test_cancelling_a_task_ends_its_run():
    async def main():
        async with hutch.AsyncSandbox(concurrency=1) as box:
            started = asyncio.Event()
            task = asyncio.create_task(box.run(SLEEP, timeout=60, on_output=lambda *_: started.set()))
            await started.wait()
            task.cancel()
            runs = asyncio.gather(*(box.run(f"print({n})", files={"a": bytes(n << 20)}) for n in range(3)))
            return [result.stdout for result in await asyncio.wait_for(runs, 30)]

    assert asyncio.run(main()) == ["0\n", "1\n", "2\n"]


@settings(max_examples=25)
@given(st.binary(max_size=12))
def test_c_and_python_write_the_same_json(box, data):
    code = f"import os; os.write(1, {data!r}); open('a', 'wb').write({data!r}); raise KeyError(1)"
    texts = cli("run", "--json", "-c", code).stdout, json.dumps(box.run(code).to_dict())
    from_c, from_python = (json.loads(host.with_usual_paths(text)) for text in texts)
    assert {**from_c, "usage": list(from_c["usage"])} == {**from_python, "usage": list(from_python["usage"])}
    assert hutch.Result.from_dict(from_c).stdout_bytes == data
