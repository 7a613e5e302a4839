"""A verdict gives the size of each limit that was met, and the option that raises it."""

import json

import pytest

import hutch
from support import cli

HOG = "import time; held = b'x' * (100 << 20); time.sleep(20)"
THREADS = "import threading, time\nfor _ in range(9): threading.Thread(target=time.sleep, args=[0.2]).start()"
SPIN = "import time\nwhile time.process_time() < 20: pass"
CASES = {
    "timeout": ("200ms", "import time; time.sleep(20)"),
    "cpu_time": ("100ms", SPIN),
    "memory": ("40m", HOG),
    "processes": ("3", THREADS),
    "disk": ("1m", "open('a', 'wb').write(bytes(2 << 20))"),
    "output": ("2k", "print('x' * 5000)"),
    "total_memory": ("40m", HOG),
    "total_processes": ("3", THREADS),
}


@pytest.mark.parametrize("option", CASES)
def test_each_limit_of_a_run(option):
    value, code = CASES[option]
    flag = "--" + option.replace("_", "-")
    assert f"{option} limit of {value}; raise it with {flag}\n" in cli("run", flag, value, "-c", code).stderr
    data = json.loads(cli("run", "--json", flag, value, "-c", code).stdout)
    assert data["limit_values"] == {option: value}
    verdict = hutch.Result.from_dict(data).to_text().splitlines()[0].replace(")", "")
    assert f"{option} of {value}; raise it with the option {option}" in verdict


def test_the_value_is_the_one_that_applied(tier_box):
    result = tier_box.run("print('x' * 5000)", output="1k")
    assert result.limit_values == {"output": "1k"}
    assert hutch.Result.from_dict(result.to_dict()) == result
    with tier_box.session(output="2k") as session:
        assert session.run("print('x' * 5000)", output="3k").limit_values == {"output": "3k"}
        assert session.run("print('x' * 5000)").limit_values == {"output": "2k"}


def test_the_interrupt_for_one_snippets_limit_does_not_reach_the_next(tier_box):
    with tier_box.session(output="2k") as session:
        for _ in range(100):
            assert session.run("print('x' * 5000)").status == "output_limit"
            assert session.run("sum(i for i in range(2000))").error is None


def test_the_limits_of_tools_and_of_a_sessions_life(box):
    code = "for text in ['x' * 99, '', '', '']:\n    try: echo(text)\n    except Exception: pass"
    result = box.run(code, tools={"echo": str}, tool_calls=2, tool_size=50)
    assert result.to_text() == (
        "status: ok; limits met: tool_calls of 2, tool_size of 50b; "
        "raise them with the options tool_calls, tool_size (no output)"
    )
    with box.session(lifetime=1) as session:
        text = session.run("import time; time.sleep(20)").to_text()
    assert text.startswith(
        "status: stopped at the time limit (lifetime) of 1s; raise it with the option life"
    )


def test_a_session_that_lost_a_child_says_so(box):
    with box.session(memory="64m") as session:
        result = session.run(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {HOG!r}]);")
    assert result.to_text().startswith(
        "status: ok; a process was killed at the memory limit (memory) of 64m; raise it with the option"
    )


def test_a_result_that_met_no_limit_has_no_new_key(box):
    assert "limit_values" not in box.run("").to_dict()
    assert "limit_values" not in json.loads(cli("run", "--json", "-c", "").stdout)
