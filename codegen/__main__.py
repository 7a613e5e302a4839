"""python -m codegen [--check]: bring the generated files up to date, or only name those that are not.

The results are committed, so that editors, type checkers and readers need no build step.
"""

import re
import sys
from pathlib import Path

from . import c, javascript, markdown, python
from .model import SCHEMA, TABLE, Model, load
from .text import Lines

_COMMENTS = {".c": "/* {} */", ".h": "/* {} */", ".py": "# {}", ".js": "// {}"}
# In a file that is otherwise written by hand, the lines between two comments with these words.
_SECTION = re.compile(r"(Start of generated[^\n]*\n).*?(^[^\n]*End of generated)", re.DOTALL | re.MULTILINE)


def _whole_files(model: Model) -> dict[str, tuple[str, Lines]]:
    return {
        "src/protocol/frames.h": (SCHEMA, c.frames_header(model)),
        "src/protocol/frames.c": (SCHEMA, c.frames_source(model)),
        "src/protocol/layout.h": (SCHEMA, c.layout_header(model)),
        "src/options/table.h": (TABLE, c.options_header(model)),
        "src/options/table.c": (TABLE, c.options_source(model)),
        "python/hutch/_layout.py": (SCHEMA, python.client_layout(model)),
        "python/hutch/_keywords.py": (TABLE, python.client_keywords(model)),
        "web/table.js": (TABLE, javascript.browser_table(model)),
    }


def _sections(model: Model) -> dict[str, list[Lines]]:
    """The guest's constants are sections, because one more module to load would slow its start."""
    return {
        "python/hutch/_wire.py": [python.client_protocol(model)],
        "guest/channel.py": [python.agent_protocol(model)],
        "guest/embed.py": [python.constants(model, "loader")],
        "guest/wasm/start.py": [python.constants(model, "loader")],
        "guest/wasm/stream_calls.mjs": [javascript.wasm_constants(model)],
        "web/hutch.d.ts": [javascript.browser_types(model)],
        "docs/options.md": [
            markdown.units(model),
            markdown.options(model, True),
            markdown.options(model, False),
        ],
    }


def _joined(lines: Lines) -> str:
    return "".join(f"{line}\n" for line in lines)


def _with_banner(path: Path, source: str, lines: Lines) -> str:
    banner = _COMMENTS[path.suffix].format(f"Generated from {source}. Edit that, and run `make generate`.")
    return banner + ("\n/* clang-format off */\n" if path.suffix in (".c", ".h") else "\n") + _joined(lines)


def _with_sections(path: Path, sections: list[Lines]) -> str:
    text = path.read_text()
    if len(_SECTION.findall(text)) != len(sections):
        raise ValueError(f"{path} must have {len(sections)} generated section(s)")
    remaining = iter(sections)
    return _SECTION.sub(lambda match: match[1] + _joined(next(remaining)) + match[2], text)


def stale_files(root: Path) -> dict[Path, str]:
    """Each generated file that is out of date, and the text that it should have."""
    model = load(root)
    wanted = {root / name: _with_banner(root / name, *parts) for name, parts in _whole_files(model).items()}
    wanted |= {root / name: _with_sections(root / name, parts) for name, parts in _sections(model).items()}
    return {path: text for path, text in wanted.items() if not path.exists() or path.read_text() != text}


def main(arguments: list[str]) -> str | None:
    """Works on the current folder. Returns a complaint, or None."""
    if arguments not in ([], ["--check"]):
        return __doc__
    stale = stale_files(Path())
    if arguments and stale:
        return f"out of date: {', '.join(map(str, stale))}; run `make generate`"
    for path, text in stale.items():
        path.write_text(text)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
