import os
import subprocess
from pathlib import Path

import pytest

from support import HUTCH, ROOT

BUILD = ROOT / "build" / "sanitized"


@pytest.fixture(scope="module")
def configured():
    flags = [
        "-Dtests=true",
        "-Db_sanitize=address,undefined",
        "-Doptimization=0",
        "-Dc_args=-fno-sanitize-recover=all",
    ]
    subprocess.run(["meson", "setup", "--reconfigure", BUILD, ROOT, *flags], check=True)


@pytest.mark.parametrize("name", sorted(source.stem for source in Path(__file__).parent.glob("test_*.c")))
def test_c(configured, name):
    subprocess.run(["ninja", "-C", BUILD, f"tests/{name}"], check=True)
    env = {**os.environ, "HUTCH_PROGRAM": str(HUTCH)}
    done = subprocess.run([BUILD / "tests" / name], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASSED" in done.stdout + done.stderr
