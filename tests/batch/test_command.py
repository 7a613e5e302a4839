import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

import hutch
from support import HUTCH, cli, wait_until

FIXTURES = Path(__file__).with_name("fixtures")
TWO = '{"id": "é", "code": "print(\'é\')"}\n{"id": 2, "code": "print(input())", "stdin": "x"}\n'
WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def results(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    "data",
    [
        TWO.encode("utf-8-sig"),
        TWO.replace("\n", "\r\n\r\n").encode(),
        *(TWO.encode(encoding) for encoding in WIDE),
        gzip.compress(TWO.encode("utf-16")),
        gzip.compress(TWO.rstrip().encode("utf-8-sig")),
    ],
    ids=["bom", "crlf-and-blank-lines", *WIDE, "gzip-utf-16", "gzip"],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "tasks").write_bytes(data)
    done = cli("batch", tmp_path / "tasks", "-j", "2", "--timeout", "20")
    assert [(each["id"], each["stdout"]) for each in results(done.stdout)] == [("é", "é\n"), (2, "x\n")]
    assert (done.returncode, "2 ok" in done.stderr) == (0, True)


def test_a_bad_line_is_named_and_the_rest_run(tmp_path):
    (tmp_path / "tasks").write_bytes(
        b'{oops\n\n{"id": 7, "code": 5}\n[]\n{"code": "\xe9"}\n{"code": "print(1)"}\n'
    )
    done = cli("batch", tmp_path / "tasks")
    found = results(done.stdout)
    assert [(each["line"], each["status"]) for each in found] == [
        *((n, "invalid") for n in (1, 3, 4, 5)),
        (6, "ok"),
    ]
    assert (found[1]["id"], done.returncode) == (7, 1)
    assert "line 5: it is not UTF-8" in done.stderr


def test_resume_after_sigkill_loses_and_repeats_nothing(tmp_path):
    tasks, out = tmp_path / "tasks", tmp_path / "out"
    tasks.write_text("".join(f'{{"id": {n}, "code": "print({n})"}}\n' for n in range(400)))
    with subprocess.Popen([HUTCH, "batch", tasks, "-o", out], stderr=subprocess.DEVNULL) as batch:
        wait_until(lambda: out.exists() and out.read_text().count("\n") >= 3)
        batch.kill()
    kept = out.read_text()[: out.read_text().index("\n") + 1]
    out.write_text(out.read_text()[:-20])
    assert cli("batch", tasks, "-o", out, "--resume").returncode == 0
    assert [(each["id"], each["stdout"]) for each in results(out.read_text())] == [
        (n, f"{n}\n") for n in range(400)
    ]
    assert out.read_text().startswith(kept)


@pytest.mark.parametrize(
    ("earlier", "flags", "cause"),
    [
        ("my notes\n", [], "not empty"),
        ("my notes", ["--resume"], "not a result"),
        ('{"format":2}\n', ["--resume"], "upgrade hutch"),
        ('{"format":1,"task_digest":"0"}\n', ["--resume"], "tasks have changed"),
    ],
)
def test_a_file_that_is_not_ours_to_continue_is_left_alone(tmp_path, earlier, flags, cause):
    (tmp_path / "out").write_text(earlier)
    done = cli("batch", "-", "-o", tmp_path / "out", *flags, input=TWO)
    assert (done.returncode, cause in done.stderr, (tmp_path / "out").read_text()) == (125, True, earlier)


def test_results_of_format_1_open_and_resume(tmp_path):
    out = Path(shutil.copy(FIXTURES / "results-format-1.jsonl", tmp_path))
    before = out.read_text()
    assert cli("batch", FIXTURES / "tasks.jsonl", "-o", out, "--resume").returncode == 0
    first, second, third = map(hutch.Result.from_dict, results(out.read_text()))
    assert (first.files, second.passed, third.stdout) == ({"a": b"hi"}, True, "3\n")
    assert out.read_text().startswith(before)


ARRAY = [{"id": 1, "code": "print('],{\"')"}, {"id": 2, "code": f"print(len({'x' * 70_000!r}))"}]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (json.dumps(ARRAY).encode(), [1, 1]),
        (gzip.compress(f"\n{json.dumps(ARRAY, indent=1)}\n".replace("\n", "\r\n").encode("utf-16")), [3, 7]),
    ],
    ids=["one-line", "indented-gzip-utf-16"],
)
def test_a_file_may_be_an_array(tmp_path, data, lines):
    (tasks := tmp_path / "tasks").write_bytes(data)
    out = tmp_path / "out"
    assert cli("batch", tasks, "-o", out).returncode == 0
    found = results(out.read_text())
    assert ([each["stdout"] for each in found], [each["line"] for each in found]) == (
        ['],{"\n', "70000\n"],
        lines,
    )
    assert "2 were done before" in cli("batch", tasks, "-o", out, "--resume").stderr


def test_a_damaged_array_keeps_the_tasks_that_are_whole():
    done = cli("batch", "-", input='[{"code": ""}, {"code": oops}, 7, {"code": ""}, {"code": "pri')
    assert [each["status"] for each in results(done.stdout)] == ["ok", "invalid", "invalid", "ok"]
    assert (done.returncode, "the array has no end" in done.stderr) == (125, True)


@pytest.mark.parametrize("key", ["id", "task_id"])
def test_the_summary_has_pass_at_k_where_ids_repeat(key):
    samples = [("a", "x = 1"), ("a", "x = 0"), ("b", "x = 0"), ("b", 5)]
    tasks = [json.dumps({key: name, "code": code, "tests": "assert x"}) for name, code in samples]
    assert "pass@1 25.0%, pass@2 50.0% over 2 ids" in cli("batch", "-", input="\n".join(tasks)).stderr
    assert "pass@" not in cli("batch", "-", input="\n".join(tasks[1:3])).stderr
