import pytest

from support import cli, host


def test_a_missing_package_gets_a_hint_after_its_error(box):
    result = box.run("import absent_package.part")
    assert result.stderr.startswith(result.error.traceback)
    [hint] = result.stderr.removeprefix(result.error.traceback).splitlines()
    assert "'absent_package'" in hint
    assert "hutch image build" in hint
    assert "hutch" not in host.with_usual_paths(result.error.traceback)


def test_the_command_line_and_sessions_show_it_once(box):
    assert cli("run", "-c", "import absent_package").stderr.count("hutch image build") == 1
    with box.session() as session:
        assert session.run("import absent_package").stderr.count("hutch image build") == 1


@pytest.mark.parametrize(
    "code",
    [
        "import json.absent",
        "from json import absent",
        "import winreg",
        "raise ModuleNotFoundError('mine')",
        "try: import absent_package\nexcept ImportError: raise SystemExit(1)",
    ],
)
def test_no_hint_where_a_package_would_not_help(box, code):
    result = box.run(code)
    assert result.exit_code == 1
    assert "hutch image" not in result.stderr
