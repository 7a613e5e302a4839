"""Usage: run.py SECONDS [TARGET...]

Builds the libFuzzer targets under ASan and UBSan and runs them all at once. Findings go to build/fuzz.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "fuzz"
TARGETS = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))


def build():
    flags = [
        "-Dtests=true",
        "-Dfuzz=true",
        "-Dlibrary=false",
        "-Db_sanitize=address,undefined",
        "-Db_lundef=false",
    ]
    flags += ["-Doptimization=1", "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all"]
    quietly = {"check": True, "stdout": subprocess.DEVNULL, "env": {**os.environ, "CC": "clang"}}
    subprocess.run(["meson", "setup", "--reconfigure", BUILD, ROOT, *flags], **quietly)
    targets = [f"tests/fuzz_{name}" for name in TARGETS]
    subprocess.run(["nice", "ninja", "--quiet", "-C", BUILD, *targets], check=True)


def command(name, *flags):
    return [
        BUILD / "tests" / f"fuzz_{name}",
        "-use_value_profile=1",
        f"-artifact_prefix={BUILD}/{name}-",
        *flags,
    ]


def main(seconds, *names):
    build()
    running = {}
    for name in names or TARGETS:
        (corpus := BUILD / "corpus" / name).mkdir(parents=True, exist_ok=True)
        with (BUILD / f"{name}.log").open("w") as log:
            running[name] = subprocess.Popen(command(name, f"-max_total_time={seconds}", corpus), stderr=log)
    for name, process in running.items():
        process.wait()
        print(name, (BUILD / f"{name}.log").read_text(errors="replace").splitlines()[-1])
    return any(process.returncode for process in running.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
