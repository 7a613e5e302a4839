import os

import pexpect

from support import HUTCH, cli, host


def piped(text, *flags):
    return cli("repl", *flags, input=text)


def test_lines_are_gathered_into_statements():
    done = piped(
        "def f(n):\n    return n,\n\nf(\n1)\n'''a\n\nb'''\n1 / 0\n)\n"
        "import asyncio\nawait asyncio.sleep(0, 5)\n"
        "_ + 1\nprint('\\x1b]0;title\\x07\\x1b[2Jplain')\nfor n in [7]:\n    print(n)"
    )
    assert (done.returncode, done.stdout) == (0, "(1,)\n'a\\n\\nb'\n5\n6\n]0;titleplain\n7\n")
    assert "ZeroDivisionError" in done.stderr and "SyntaxError" in done.stderr


def test_magics_are_gathered_too():
    done = piped("!echo a\nfor n in [1, 2]:\n    x = !echo $n\n    print(x)\n\n%%sh\nv=b\necho $v\n\n7 %4\n")
    assert (done.stdout, done.stderr) == ("a\n['1']\n['2']\nb\n3\n", "")


def test_limits_and_endings_are_explained():
    done = piped(
        "import os, time\ntime.sleep(20)\nos._exit(0)\n'os' in dir()\nexit(3)\n1\n", "--timeout", "1"
    )
    assert (done.returncode, done.stdout) == (3, f"{host.has_namespaces()}\n")
    assert "raise it with --timeout" in done.stderr
    assert ("it was undone" if host.has_namespaces() else "session has ended") in done.stderr


def terminal(home):
    variables = {**os.environ, "HUTCH_HOME": str(home), "TERM": "dumb"}
    child = pexpect.spawn(HUTCH, ["repl"], env=variables, timeout=60, encoding="utf-8")
    child.expect_exact(">>> ")
    return child


def answer(child, keys, expected):
    child.send(keys)
    child.expect_exact(expected)
    child.expect_exact(">>> ")


def test_on_a_terminal_ctrl_c_interrupts_and_history_lasts(tmp_path):
    with terminal(tmp_path) as child:
        child.send("import time; n = 21; print(n + 100); time.sleep(50)\r")
        child.expect_exact("121")
        answer(child, "\x03", "KeyboardInterrupt")
        child.send("if n:\r")
        child.expect_exact("... ")
        answer(child, "    print(n * 2)\r\r", "42")
        answer(child, "111 * 9\r", "999")
        child.sendeof()
        child.expect(pexpect.EOF)
    with terminal(tmp_path) as child:
        answer(child, "\x1b[A\r", "999")
