"""The source keeps the shape that docs/architecture.md describes."""

import re
import shutil
import subprocess

import pytest

from support import ROOT


def check_includes(folder):
    return subprocess.run(
        [ROOT / "scripts/check-includes", folder], capture_output=True, text=True, check=False
    )


def test_includes_go_one_way():
    done = check_includes(ROOT / "src")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "header", "complaint"),
    [
        ("base/error.c", "options/options.h", "comes later"),
        ("supervisor/cells/cell.c", "gvisor/inside.h", "comes later"),
        ("base/error.h", "base/buffer.h", "loop"),
        ("new/file.c", "base/buffer.h", "does not list"),
    ],
)
def test_the_check_finds_a_wrong_include(tmp_path, file, header, complaint):
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    (source / file).parent.mkdir(exist_ok=True)
    with open(source / file, "a") as changed:
        changed.write(f'#include "{header}"\n')
    done = check_includes(source)
    assert done.returncode != 0 and complaint in done.stderr


def test_the_audit_route_names_files_that_exist_with_about_their_length():
    route = (ROOT / "docs/architecture.md").read_text().partition("## Auditing")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| \d+ \| (.*?) \| ([\d,]+) \|", route, re.MULTILINE)
    assert len(rows) >= 8
    for names, lines in rows:
        found = [list((ROOT / "src").glob(name)) for name in re.findall(r"`(.*?)`", names)]
        assert all(found), names
        counted = sum(path.read_text().count("\n") for paths in found for path in paths)
        assert int(lines.replace(",", "")) == pytest.approx(counted, rel=0.15), names
