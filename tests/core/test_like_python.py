"""Each program must give the same output and exit code as under `python main.py`."""

import gzip
import os
import subprocess
import sys

import pytest

import hutch
from support import host

PROGRAMS = {
    "main": "import sys; print(__name__, __doc__, __spec__, sorted(dir()), sys.argv, type(__loader__))",
    "stack": "import inspect, sys; print(len(inspect.stack()), sys._getframe().f_back, sys.exc_info())",
    "collector": "import gc; print(gc.isenabled(), gc.get_threshold())",
    "no last error": "import sys; print(hasattr(sys, 'last_value'), sys.excepthook is sys.__excepthook__)",
    "chained traceback": "try:\n    1 / 0\nexcept Exception as e:\n    raise KeyError('k') from e",
    "syntax error": "def f(:\n    pass",
    "warning": "import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2); warnings.warn('x')",
    "own excepthook": "import sys; sys.excepthook = lambda *a: (print(a[0]), sys.exit(4)); 1 / 0",
    "exit code wraps": "import sys; sys.exit(258)",
    "os._exit": "import os; os._exit(3)",
    "interrupt": "raise KeyboardInterrupt",
    "finalizer": "class A:\n    def __del__(self): print('gone', name)\nname = 'x'\na = A()",
    "finalizer kept elsewhere": (
        "import os\nclass A:\n    def __del__(self, p=print): p('gone')\nos.kept = A()"
    ),
    "open generator": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
    "atexit fails": "import atexit; atexit.register(print, 'last'); atexit.register(int, '1')",
    "daemon thread": (
        "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    ),
    "fork falls through": (
        "import os\npid = os.fork()\nif pid: print(os.waitpid(pid, 0)[1] >> 8)\nelse: exit(5)"
    ),
    "c stdio": "import ctypes; ctypes.CDLL(None).printf(b'from c')",
    "rewrapped stdout": (
        "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'latin-1'); print('é')"
    ),
    "stdout reopened": "import sys; sys.stdout = open(1, 'w', closefd=False); print('a', end='')",
    "closed stdout": "import sys; print('a'); sys.stdout.close()",
    "all descriptors closed": "import os; os.closerange(3, 256); print('a'); exit(6)",
    "bytes of every kind": "import sys; print(sys.stdout.buffer.write(bytearray(b'a')), end='')",
    "many lines": "for n in range(30000): print(n)",
    "first descriptor": "import os; print(os.open('.', os.O_RDONLY))",
    "coding line": b"# coding: latin-1\nprint('\xe9')",
    "signals": "import signal as s; print(s.getsignal(15), s.getsignal(s.SIGCHLD), s.pthread_sigmask(0, []))",
    "pickles its classes": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "unittest": (
        "import unittest\nclass T(unittest.TestCase): pass\n"
        "print(unittest.main(exit=False, verbosity=0).module.__name__)"
    ),
    "terminal": "import os, pty; a, b = pty.openpty(); print(os.isatty(b))",
    "own json": "import json; print(json.mine)",
}
FILES = {"json.py": "mine = 1"}


@pytest.fixture(
    scope="module", params=[{}, {"fresh": True}, {"preload": ["json"]}], ids=["warm", "fresh", "preload"]
)
def any_box(request):
    with hutch.Sandbox(**request.param) as box:
        yield box


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.needs_namespaces] * (name == "terminal")) for name in PROGRAMS],
)
def test_same_as_plain_python(any_box, tmp_path, name):
    code = PROGRAMS[name] if isinstance(PROGRAMS[name], bytes) else PROGRAMS[name].encode()
    files = FILES if name == "own json" else {}
    for path, text in {"main.py": code.decode("latin-1"), **files}.items():
        (tmp_path / path).write_text(text, "latin-1")
    command = [os.path.realpath(sys.executable), "main.py"]
    plain = subprocess.run(
        command, cwd=tmp_path, env={"LANG": "C.UTF-8"}, input=b"", capture_output=True, check=False
    )
    result = any_box.run(code, files=files)
    assert result.stdout_bytes == plain.stdout
    assert (-result.signal if result.signal else result.exit_code) == plain.returncode
    if name != "unittest":  # it prints how long it took
        assert host.with_usual_paths(result.stderr) == plain.stderr.decode().replace(
            str(tmp_path), "/workspace"
        )


def test_an_unclosed_file_is_flushed(any_box):
    code = (
        "import gzip; f, g = open('a', 'w'), gzip.open('b', "
        "'wt'); f.write('kept'); g.write('too')\ndef cycle(): pass"
    )
    files = any_box.run(code).files
    assert (files["a"], gzip.decompress(files["b"])) == (b"kept", b"too")


@pytest.mark.parametrize("ending", ["import time; time.sleep(60)", "import os; os.kill(os.getpid(), 9)"])
def test_a_burst_of_output_outlives_a_kill(any_box, ending):
    result = any_box.run(f"for n in range(5000): print(n)\nprint('last', end='')\n{ending}", timeout=2)
    assert result.stdout == "".join(f"{n}\n" for n in range(5000)) + "last"


def test_prints_keep_their_place_among_a_subprocess_s(any_box):
    assert any_box.run("import os; print('a'); os.system('echo b'); print('c')").stdout == "a\nb\nc\n"


def test_a_start_up_variable_acts(any_box):
    hashes = {any_box.run("print(hash('a'))", env={"PYTHONHASHSEED": seed}).stdout for seed in "112"}
    assert len(hashes) == 2


def test_large_input_and_output_do_not_deadlock(any_box):
    data = bytes(range(256)) * (12 << 10)
    echo = "import os\nwhile chunk := os.read(0, 4096): os.write(1, chunk); os.write(2, chunk)"
    result = any_box.run(echo, stdin=data)
    assert (result.status, result.stdout_bytes == data, result.stderr_bytes == data) == ("ok", True, True)
    assert any_box.run("pass", stdin=data).ok
