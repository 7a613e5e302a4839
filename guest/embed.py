"""Build tool: write the guest's files as the C table of src/jail/embedded.h.

Usage: embed.py OUTPUT SOURCE_FOLDER FILE...
"""

import importlib.util
import py_compile
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

AGENT = "/hutch/agent"


def entries(folder: Path, file: Path) -> Iterator[tuple[str, bytes]]:
    """A module also gets its bytecode, which saves a cold start the compiling if the versions match."""
    name = str(file.relative_to(folder)) if file.is_relative_to(folder) else file.name
    path = name if name == "boot.py" else f"_hutch/{name}"
    yield path, file.read_bytes()
    if path != name and file.suffix == ".py":
        with tempfile.NamedTemporaryFile() as compiled:
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(str(file), compiled.name, f"{AGENT}/{path}", True, invalidation_mode=mode)
            yield importlib.util.cache_from_source(path), Path(compiled.name).read_bytes()


def main(output: str, folder: str, *files: str) -> None:
    root = Path(folder).resolve()
    lines = ['#include "jail/embedded.h"', "const struct embedded_file embedded_files[] = {"]
    for file in map(Path, files):
        for path, data in entries(root, file.parent.resolve() / file.name):
            escaped = "".join(f"\\{byte:o}" for byte in data)
            lines.append(f'    {{ "{path}", "{escaped}", {len(data)} }},')
    Path(output).write_text("\n".join([*lines, "    { 0 },", "};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
