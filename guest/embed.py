"""Build tool: write the guest's files as the C table of src/confine/embedded.h.

Each module also gets its bytecode, which saves a cold start the compiling if the versions match.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

# Start of generated code, from src/protocol/schema.toml. Edit that, and run `make generate`.
GUEST_AGENT = "/hutch/agent"
# End of generated code.


def embedded_path(folder: Path, file: Path) -> str:
    file = file.parent.resolve() / file.name
    name = str(file.relative_to(folder)) if file.is_relative_to(folder) else file.name
    return name if name == "boot.py" else f"_hutch/{name}"


def bytecode(python: str, files: dict[str, bytes]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for path, data in files.items():
            if path.startswith("_hutch/") and path.endswith(".py"):
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(data)
        flags = ["-q", "--invalidation-mode=unchecked-hash", "-d", GUEST_AGENT]
        subprocess.run([python, "-I", "-m", "compileall", *flags, folder], check=True)
        return {
            str(file.relative_to(folder)): file.read_bytes() for file in sorted(Path(folder).rglob("*.pyc"))
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--python", action="append", help="an interpreter to compile for; by default this one"
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    files = {embedded_path(args.folder.resolve(), file): file.read_bytes() for file in args.files}
    for python in args.python or [sys.executable]:
        files |= bytecode(python, files)
    lines = ['#include "confine/embedded.h"', "const struct embedded_file embedded_files[] = {"]
    for path, data in files.items():
        escaped = "".join(f"\\{byte:o}" for byte in data)
        lines.append(f'    {{ "{path}", "{escaped}", {len(data)} }},')
    args.output.write_text("\n".join([*lines, "    { 0 },", "};", ""]))


if __name__ == "__main__":
    main()
