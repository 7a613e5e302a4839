"""The protocol schema and the option table feed every language, and the committed results are current."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

SCHEMA, TABLE = "src/protocol/schema.toml", "src/options/table.toml"


def generate(root, *arguments):
    command = [sys.executable, "-m", "codegen", *arguments]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def tree(tmp_path):
    skipped = shutil.ignore_patterns("node_modules", "__pycache__")
    for folder in ("src/protocol", "src/options", "python", "guest", "web", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=skipped)
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_generated_files_are_up_to_date():
    done = generate(ROOT, "--check")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["src/protocol/frames.h", "guest/channel.py", "python/hutch/_wire.py"])
def test_an_edit_to_generated_code_is_noticed(tree, name):
    edit(tree / name, "SESSION = 3", "SESSION = 4")
    done = generate(tree, "--check")
    assert (done.returncode, done.stderr) == (1, f"out of date: {name}; run `make generate`\n")
    assert "SESSION = 4" in (tree / name).read_text()


def test_a_new_message_takes_one_edit(tree):
    edit(tree / SCHEMA, "tunnel = {", 'ping = { agent = true, doc = "Empty." }\ntunnel = {')
    assert generate(tree).returncode == 0
    for name in ("src/protocol/frames.h", "python/hutch/_wire.py", "guest/channel.py"):
        assert "PING = 56" in (tree / name).read_text(), name


def test_a_new_option_takes_one_edit(tree):
    with (tree / TABLE).open("a") as table:
        table.write(
            '[options.swap_space]\ntype = "size"\nscope = "run"\ndefault = "2k"\nmin = "1"\nmax = "1g"\n'
            'help = "swap"\nbrowser = { max = "1m", help = "Swap." }\n'
        )
    assert generate(tree).returncode == 0
    for name, expected in {
        "src/options/table.h": "uint64_t swap_space_bytes;\n};\n\nstruct options",
        "src/options/table.c": '.flag = "swap-space"',
        "python/hutch/_keywords.py": "swap_space: Size | None",
        "web/table.js": 'swap_space: {\n    quantity: size,\n    default: "2k"',
        "web/hutch.d.ts": "swap_space?: Size;",
        "docs/options.md": "| `swap_space` | 2k | 1 to 1g | swap |",
    }.items():
        assert expected in (tree / name).read_text(), name


@pytest.mark.parametrize(
    ("source", "old", "new", "complaint"),
    [
        (SCHEMA, "first = 32", "first = 5", "runs into the next"),
        (SCHEMA, 'truncated = { type = "bool" }\n', "", "padding"),
        (SCHEMA, "lifetime = {}", "lifespan = {}", "no numeric option"),
        (TABLE, 'default = "30s"', 'default = "31d"', "default <= max"),
        (TABLE, 'default = "30s"', 'default = "30y"', "cannot read"),
        (TABLE, 'default = "30s"', 'defualt = "30s"', "defualt"),
    ],
)
def test_a_mistake_in_the_data_is_refused(tree, source, old, new, complaint):
    edit(tree / source, old, new)
    done = generate(tree)
    assert done.returncode == 1
    assert complaint in done.stderr.splitlines()[-1]
