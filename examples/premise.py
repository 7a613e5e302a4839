"""Why hutch filters no source or builtins: the same escape, under `exec` and in a sandbox."""

import tempfile
from pathlib import Path

import hutch

# No import and no builtin. A tuple leads to `object`, that to every loaded class, and one of those to `os`.
ESCAPE = """
classes = ().__class__.__base__.__subclasses__()
os = [each for each in classes if each.__name__ == "_wrap_close"][0].__init__.__globals__
found["module"] = os["__name__"]
found["text"] = os["read"](os["open"](path, os["O_RDONLY"]), 100).decode()
"""

PROGRAM = """
import os

def escape(source, path):
    found = {}
    try:
        exec(source, {"__builtins__": {}, "path": path, "found": found})
    except OSError as error:
        found["text"] = type(error).__name__
    return f"reached {found['module']}, and got: {found['text']}"
"""


def under_exec(decoy: Path) -> str:
    names: dict[str, object] = {"arguments": (ESCAPE, str(decoy))}
    exec(PROGRAM + "answer = escape(*arguments)", names)
    return str(names["answer"])


def in_sandbox(box: hutch.Sandbox, decoy: Path) -> str:
    return str(box.call(PROGRAM, "escape", args=[ESCAPE, str(decoy)]).value)


def main() -> None:
    with tempfile.NamedTemporaryFile("w") as file, hutch.Sandbox() as box:
        decoy = Path(file.name)
        decoy.write_text("the decoy's secret")
        decoy.chmod(0o644)
        print("exec with no builtins:", under_exec(decoy))
        print("hutch:                ", in_sandbox(box, decoy))


if __name__ == "__main__":
    main()
