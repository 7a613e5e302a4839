"""What a program does before and after an import must have the effect that it has under plain Python."""

from pathlib import Path

import pytest
import tomllib

PROGRAMS = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())


def each_of(group):
    return pytest.mark.parametrize("case", PROGRAMS[group].values(), ids=PROGRAMS[group].keys())


@each_of("handed-over")
def test_a_module_is_handed_over(standard, case):
    standard.compare(**case)
    assert standard.handed_over > 0
    assert standard.refused == 0


@each_of("imported-for-real")
def test_a_module_is_imported_for_real(standard, case):
    standard.compare(**case)
    assert standard.refused > 0


@pytest.mark.parametrize(
    "start",
    [
        "import os\nos.urandom = bytes",
        "import patcher",
        "try:\n    from json import nothing\nexcept ImportError:\n    __import__('os').urandom = bytes",
        "import os\nfor _ in 'ab':\n    import json\n    os.urandom = bytes",
    ],
)
def test_a_patch_among_a_program_s_first_imports_is_seen(standard, start):
    code = f"{start}\nimport secrets\nprint(secrets.token_hex(2))"
    assert standard.box.run(code, files={"patcher.py": "import os; os.urandom = bytes"}).stdout == "0000\n"


def test_a_file_shadows_a_program_s_first_imports(standard):
    assert standard.box.run("import json, secrets", files={"hmac.py": "exit(7)"}).exit_code == 7


@each_of("never-warm")
def test_a_program_that_could_tell_gets_the_bare_template(standard, case):
    standard.compare(**case)
    assert (standard.handed_over, standard.refused) == (0, 0)


def test_a_run_s_variable_reaches_the_import(standard):
    code = "import time, datetime\nprint(time.tzname, datetime.datetime.fromtimestamp(0))"
    assert "09:00" in standard.compare(code, env={"TZ": "JST-9"})


@pytest.mark.slow
@each_of("packages-handed-over")
def test_a_package_is_handed_over(scientific, case):
    scientific.compare(**case)
    assert (scientific.handed_over > 0, scientific.refused) == (True, 0)


@pytest.mark.slow
@each_of("packages-imported-for-real")
def test_a_package_is_imported_for_real(scientific, case):
    scientific.compare(**case)
    assert scientific.refused > 0
