"""Tasks from this folder's TOML files, and the usual way to run one: in one process."""

from pathlib import Path

import pytest
import tomli

# As harnesses do it: the tests start with all of the solution's names.
_TOGETHER = """
import sys, {module}
tests = sys.modules["__main__"] = type(sys)("__main__")
vars(tests).update((name, value) for name, value in vars({module}).items() if name[0] != "_")
exec(compile(open("solution_test.py").read(), "solution_test.py", "exec"), vars(tests))
"""


def load(name):
    found = tomli.loads(Path(__file__).with_name(f"{name}.toml").read_text())
    tests = found.pop("default_tests", None)
    return [pytest.param({"tests": tests, **task}, id=key) for key, task in found.items()]


def run_in_one_process(box, task):
    module = task.get("module", "solution")
    files = {f"{module}.py": task["code"], "solution_test.py": task["tests"]}
    return box.run(_TOGETHER.format(module=module), files=files)


def failures(result):
    return [(test.name, test.message) for test in result.tests if not test.passed]
