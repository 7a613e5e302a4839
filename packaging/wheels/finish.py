"""Turns a wheel that meson-python built into one for PyPI, and writes it only if it passes the checks.

meson-python tags a wheel for the Python and the machine that built it. But hutch has no extension module, so
the wheel fits every Python, and the cross file decided which machines it fits.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Debian 12 has llhttp only in this package; see meson.build.
LLHTTP_LICENCE = Path("/usr/share/doc/node-llhttp/copyright")
# libevent is BSD-3-Clause, with parts under ISC and MIT. hutch, Jansson and llhttp are MIT.
LICENCE_OF_THE_PROGRAM = "MIT AND BSD-3-Clause AND ISC"


def tool(*arguments: str | Path) -> str:
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{arguments[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def replace_header(file: Path, name: str, *lines: str) -> None:
    text, count = re.subn(rf"(?m)^{name}: .*$", "\n".join(lines), file.read_text("utf-8"), count=1)
    if not count:
        sys.exit(f"the wheel's {file.name} has no {name}")
    file.write_text(text, "utf-8")


def add_licences(info: Path, sources: Path) -> None:
    """Those of the libraries that are linked into the program."""
    licences = {
        "libevent/LICENSE": sources / "libevent/LICENSE",
        "jansson/LICENSE": sources / "jansson/LICENSE",
        "llhttp/copyright": LLHTTP_LICENCE,
    }
    for name, source in licences.items():
        (info / "licenses" / name).parent.mkdir()
        shutil.copyfile(source, info / "licenses" / name)
    replace_header(
        info / "METADATA",
        "License-Expression",
        f"License-Expression: {LICENCE_OF_THE_PROGRAM}",
        *(f"License-File: {name}" for name in licences),
    )


def glibc_and_machine(platform: str) -> tuple[int, str]:
    if not (match := re.fullmatch(r"manylinux_2_(\d+)_(\w+)", platform)):
        sys.exit(f"auditwheel finds that the wheel is only {platform}")
    return int(match[1]), match[2]


def audit(wheel: Path, platform: str) -> None:
    found = json.loads(tool("auditwheel", "show", "--json", wheel))["overall_tag"]
    (needed, machine), (allowed, wanted) = glibc_and_machine(found), glibc_and_machine(platform)
    if needed > allowed or machine != wanted:
        sys.exit(f"auditwheel finds that the wheel is {found}, not {platform}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path)
    parser.add_argument("output", type=Path, help="its name gives the tags")
    parser.add_argument(
        "--sources", type=Path, help="what get-sources.sh filled; for a wheel with the program"
    )
    args = parser.parse_args()
    *_, python, abi, platform = args.output.stem.split("-")
    if (platform == "any") == bool(args.sources):
        parser.error("give --sources for a Linux wheel, and for no other")
    with tempfile.TemporaryDirectory() as scratch:
        tool("wheel", "unpack", args.built, "--dest", scratch)
        [tree] = Path(scratch).iterdir()
        [info] = tree.glob("*.dist-info")
        for left_by_a_developer in list(tree.rglob("__pycache__")):
            shutil.rmtree(left_by_a_developer)
        replace_header(info / "WHEEL", "Tag", f"Tag: {python}-{abi}-{platform}")
        if args.sources:
            add_licences(info, args.sources)
        tool("wheel", "pack", tree, "--dest-dir", scratch)
        wheel = Path(scratch, args.output.name)
        if args.sources:
            audit(wheel, platform)
        tool("twine", "check", "--strict", wheel)
        args.output.parent.mkdir(exist_ok=True)
        shutil.move(wheel, args.output)
    print(args.output)


if __name__ == "__main__":
    main()
