"""scripts/install-packages, with stand-ins for apt and dpkg."""

import subprocess

import pytest

from support import ROOT

STAND_INS = {
    "id": "echo 0",
    "dpkg-query": 'shift 3; for n; do case " $INSTALLED " in *" $n "*) echo ok installed;; esac; done',
    "apt-cache": 'case " $AVAILABLE " in *" $2 "*) echo Candidate: 1.0;; *) echo "Candidate: (none)";; esac',
    "apt-get": 'if [ "$1" = install ]; then shift 4; echo "$@" >asked; fi',
}


@pytest.mark.parametrize(
    ("installed", "available", "asked"),
    [
        ("", "new old", "new plain"),
        ("", "old", "old plain"),
        ("old", "new old", "plain"),
        ("plain", "old", "old"),
        ("plain new", "new old", ""),
    ],
)
def test_it_installs_the_first_alternative_that_the_release_has(tmp_path, installed, available, asked):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "list").write_text("plain\nnew|old # a comment\n")
    (tmp_path / "asked").touch()
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "INSTALLED": installed, "AVAILABLE": available}
    subprocess.run([ROOT / "scripts/install-packages", "list"], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "asked").read_text().strip() == asked
