"""`hutch run --explain` names the system calls that were refused."""

import json

import pytest

import hutch
from support import cli

pytestmark = pytest.mark.needs_namespaces  # landlock isolation refuses `explain`

# Each would do nothing if it were allowed.
REFUSED = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for call in (lambda: libc.unshare(0), lambda: libc.msgctl(-1, 0, None), lambda: libc.socket(-1, 0, 0)):
    print(call(), errno.errorcode[ctypes.get_errno()])
"""


def test_refused_calls_are_named_and_fail_as_they_otherwise_do():
    plain, explained = (cli("run", *flags, "-c", REFUSED) for flags in ([], ["--explain"]))
    assert plain.stdout == explained.stdout == "-1 EPERM\n-1 ENOSYS\n-1 EAFNOSUPPORT\n"
    for name in ("unshare", "msgctl", "socket"):
        assert name in explained.stderr
        assert name not in plain.stderr


def test_the_calls_of_a_subprocess_are_in_the_result():
    done = cli("run", "--explain", "--json", "-c", "import os; os.system('unshare true')")
    assert "unshare" in [denial["target"] for denial in json.loads(done.stdout)["denied"]]


def test_a_program_that_is_refused_nothing_gets_no_explanation():
    done = cli("run", "--explain", "-c", "print(1)")
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_c_and_python_list_a_repeated_call_once():
    done = cli("run", "--explain", "--json", "-c", REFUSED * 3)
    from_c = json.loads(done.stdout)["denied"]
    assert from_c == hutch.run(REFUSED * 3, explain=True).to_dict()["denied"]
    assert [denial["target"] for denial in from_c].count("unshare") == 1
