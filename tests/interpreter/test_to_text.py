import random

import pytest

import hutch


def result(status="ok", stdout="", **fields):
    return hutch.Result(
        status=status,
        stdout_bytes=stdout.encode(),
        usage=hutch.Usage(0, 0, 0),
        sandbox=hutch.SandboxInfo("container", [], "3"),
        **fields,
    )


def test_a_small_result_is_told_whole():
    assert result().to_text() == "status: ok (no output)"
    told = result(
        stdout="hi\n",
        value={"a": 0},
        outputs=[
            {"image/png": "AAAA", "text/plain": "<Figure>"},
            {"text/html": "<p>", "text/plain": "table"},
        ],
        files={"a\nb.csv": bytes(2048)},
        denied=[hutch.Denial("host", "a.test:443")],
    )
    assert told.to_text() == (
        "status: ok\n[stdout]\nhi\n[outputs]\n(image/png) <Figure>\ntable\n[value]\n{'a': 0}\n"
        "[denied]\nhost a.test:443\n[files]\na\\nb.csv (2 KiB)"
    )


def test_long_output_loses_its_middle_and_nothing_else(box):
    code = "open('made.txt', 'w')\nfor n in range(50_000): print('line', n)\nraise ValueError('the cause')"
    text = box.run(code).to_text(1000)
    assert 900 < len(text) <= 1000
    for part in ("status: error\n", "\nline 0\n", "characters left out", "\nline 49999\n", "made.txt (0 B)"):
        assert part in text
    assert text.count("ValueError: the cause") == 1


def test_the_verdict_names_the_limit_or_the_exit():
    limited = result("timeout", limits_hit=["timeout", "disk"], session_ended=True, truncated=True)
    assert limited.to_text() == (
        "status: stopped at the time limit (timeout); limits met: disk; "
        "the session has ended and its variables are lost; some output or files were left out"
    )
    assert result("error", exit_code=3).to_text() == "status: error; exit code 3"
    assert result("crashed", signal=11).to_text() == "status: crashed; signal 11"


def test_terminal_noise_is_dropped():
    assert result(stdout="\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n").to_text().endswith("]\nred\n100%")


def test_values_that_python_will_not_print_are_still_told():
    assert "[value]" in result(value=10**5000).to_text()
    assert result(outputs=[{"text/plain": "\ud800"}, {"text/plain": 5}]).to_text().encode()


def test_the_bound_always_holds():
    chance = random.Random(5)
    for _ in range(300):
        texts = ["".join(chance.choices("ab \n", k=int(chance.expovariate(0.002)))) for _ in range(4)]
        told = result(
            "error",
            texts[0],
            value=texts[1],
            error=hutch.GuestError("E", "", texts[2]),
            files=dict.fromkeys(texts[3].split(), b""),
        )
        bound = chance.randint(100, 2000)
        assert len(text := told.to_text(bound)) <= bound and text.startswith("status: error")


def test_a_useless_bound_is_refused():
    with pytest.raises(hutch.OptionError, match="at least 100"):
        result().to_text(0)
