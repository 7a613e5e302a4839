"""Runs one program under plain Python and in a warm Sandbox, and compares all that can be seen of both."""

import difflib
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import host
from support.templates import RECORD, hint, warm_up

# Appended to each program. It prints the state that imports change and that a program can read.
STATE = """
import sys
# docs/warm.md names these exceptions: a codec that matplotlib uses to list fonts, and Cython's shared types.
_loaded = sorted(set(sys.modules) - _at_start - {"encodings.utf_16_be"})
_loaded = [name for name in _loaded if not name.startswith("_cython_")]
print("modules", _loaded)
for _name, _module in sorted(sys.modules.items()):
    if type(_module) is type(sys) and (_name in _loaded or _name in ("os", "collections", "importlib")):
        _own = [key for key, value in vars(_module).items() if key[0] != "_" or type(value) is type(sys)]
        print(_name, vars(_module).get("__file__"), sorted(_own))
print("finders", [getattr(each, "__name__", type(each)) for each in sys.meta_path], len(sys.path_hooks))
print("environment", sorted(_os.environ.items() ^ _environment.items()))
print("filters", getattr(sys.modules.get("warnings"), "filters", None))
if hasattr(sys.modules.get("logging"), "root"):
    print("loggers", sorted(sys.modules["logging"].root.manager.loggerDict))
if hasattr(sys.modules.get("copyreg"), "dispatch_table"):
    print("reducers", sorted(map(repr, sys.modules["copyreg"].dispatch_table)))
"""
START = "import sys, os as _os; _at_start, _environment = set(sys.modules), dict(_os.environ)\n"
FIND_AGENT = f"_record = {RECORD} if '/workspace' in __file__ else {{}}\n"
# Appended only in the sandbox. It counts the modules taken from the template, and those imported anew.
TALLY = """
if "/workspace" in __file__:
    _states = [each.state for name, each in _record.items() if name not in _at_start]
    _tally = _os.open(_os.path.dirname(__file__) + "/tally", _os.O_CREAT | _os.O_WRONLY)
    _os.write(_tally, b"%d %d" % (_states.count(1), _states.count(2)))
"""


class Twins:
    def __init__(self, box, python, *names):
        """`box` runs `python`. Programs are served by a template that holds `names`."""
        self.box, self.python, self.names = box, python, names
        self.modules = warm_up(box, *names)
        self.handed_over = self.refused = 0
        self._home = tempfile.TemporaryDirectory()
        self._environment = dict(line.split("=", 1) for line in box.run(ENVIRONMENT).stdout.splitlines())
        if not host.has_namespaces():
            del self._environment["LD_PRELOAD"]
            self._environment["TMPDIR"] = host.with_usual_paths(self._environment["TMPDIR"])

    def compare(self, code, files=None, env=None, state=STATE):
        """Fails if the two runs differ. Returns what the program printed."""
        program = (
            f"{START}{hint(*self.names)}{FIND_AGENT}try:\n{_indent(code)}\nfinally:{_indent(TALLY + state)}"
        )
        warm_up(self.box, *self.names)
        result = self.box.run(program, files=files or {}, env=env or {}, timeout=300)
        plain = self._run_plain({"main.py": program, **(files or {})}, env or {})
        difference = _difference(
            plain.stderr + plain.stdout, host.with_usual_paths(result.stderr + result.stdout)
        )
        assert not difference, f"{code}\n{files}\n{difference}"
        assert result.exit_code == plain.returncode, result
        self.handed_over, self.refused = map(int, result.files["tally"].split())
        return result.stdout.partition("modules [")[0]

    def _run_plain(self, files, env):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            env = {**self._environment, "HOME": self._home.name, **env}
            done = subprocess.run(
                [self.python, "main.py"], cwd=folder, env=env, input="", capture_output=True, text=True
            )
        done.stdout, done.stderr = (
            text.replace(folder, "/workspace").replace(sys.prefix, "/hutch")
            for text in (done.stdout, done.stderr)
        )
        return done


ENVIRONMENT = "import os\nfor pair in os.environ.items(): print(*pair, sep='=')"


def without_packages(python, folder):
    """The .pth files of an interpreter's own packages import modules at start-up, which a guest's do not."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin" / "python"


def _indent(code):
    return "".join(f" {line}\n" for line in code.splitlines())


def _difference(*texts):
    """Addresses differ between any two runs. docs/warm.md explains the hint that CPython 3.13 adds."""
    plain, warm = (
        re.sub(r"0x[0-9a-f]{6,}| \((consider renaming|/workspace/).*", "", text)
        .replace(", ", ",\n")
        .splitlines()
        for text in texts
    )
    changes = () if plain == warm else difflib.unified_diff(plain, warm, "plain", "warm", lineterm="", n=1)
    return "\n".join(itertools.islice(changes, 40))
