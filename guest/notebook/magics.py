"""The table of magics, and those that need no file of their own."""

import io
import os
import sys
from collections.abc import Callable

from .. import folders, host
from . import pip, shell, timing
from .call import Call, UsageError, finishers

_previous_folder: str | None = None
_importable_folder: str | None = None


def run(name: str, argument: str, body: str | None = None) -> object:
    """What a rewritten line calls. Only a cell magic has a body."""
    magic = (_LINE_MAGICS if body is None else _CELL_MAGICS).get(name)
    if magic is None:
        raise UsageError(_why_unknown(name, body is not None))
    return magic(Call(name, argument, body, sys._getframe(1)))


def finish() -> bool:
    """End the snippet's cell magics. Returns true if one of them hides the snippet's value."""
    hides = False
    while finishers:
        hides |= finishers.pop()()
    return hides


def _why_unknown(name: str, is_cell: bool) -> str:
    if name.startswith("%") and name[1:] in _CELL_MAGICS:
        return f"%{name} must be the first line of its snippet"
    known = [f"%{each}" for each in sorted(_LINE_MAGICS) if each != "!"]
    known += [f"%%{each}" for each in sorted(_CELL_MAGICS)]
    return f"there is no magic {'%%' if is_cell else '%'}{name}. There are !command, {', '.join(known)}"


def _matplotlib(call: Call) -> None:
    """Figures become outputs whichever backend is named, so there is nothing to switch on."""


def _cd(call: Call) -> None:
    global _previous_folder
    words = call.words()
    name = " ".join(word for word in words if word != "-q") or "~"
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = folders.workspace
    os.chdir(_previous_folder or here if name == "-" else os.path.expanduser(name))
    _previous_folder = here
    _import_from(os.getcwd())
    if "-q" not in words:
        print(os.getcwd())


def _import_from(folder: str) -> None:
    """A notebook imports from its current folder, wherever that is."""
    global _importable_folder
    if _importable_folder in sys.path:
        sys.path.remove(_importable_folder)
    _importable_folder = None if folder in sys.path else folder
    if _importable_folder:
        sys.path.insert(0, folder)


def _env(call: Call) -> object:
    text = call.expanded()
    if not text:
        return dict(os.environ)
    name, separator, value = text.partition("=" if "=" in text.split()[0] or " = " in text else " ")
    if not separator and name not in os.environ:
        raise UsageError(f"%env: {name} is not set")
    if not separator:
        return os.environ[name]
    os.environ[name.strip()] = value.strip()
    print(f"env: {name.strip()}={value.strip()}")
    return None


def _run_file(call: Call) -> None:
    import runpy

    words = call.words()
    if not words or words[0].startswith("-"):
        raise UsageError("%run takes a file and its arguments, and no options")
    path = words[0] if os.path.exists(words[0]) or words[0].endswith(".py") else f"{words[0]}.py"
    argv, folder = sys.argv, os.path.dirname(os.path.abspath(path))
    sys.argv = [path, *words[1:]]
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(path, run_name="__main__")
        call.globals.update({name: value for name, value in names.items() if not name.startswith("__")})
    except SystemExit as leaving:
        if leaving.code:
            raise
    finally:
        sys.argv = argv
        sys.path.remove(folder)


def _writefile(call: Call) -> None:
    words = call.words()
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1 or names[0].startswith("-"):
        raise UsageError("write it as: %%writefile [-a] FILE")
    path, appends = os.path.expanduser(names[0]), len(words) > 1
    verb = "Writing" if not os.path.exists(path) else "Appending to" if appends else "Overwriting"
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "a" if appends else "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(call.body if call.body.endswith("\n") or not call.body else call.body + "\n")
    shell.forget_listings()
    print(verb, names[0])


class Captured:
    """What `%%capture NAME` keeps."""

    def __init__(self, stdout: str, stderr: str) -> None:
        self.stdout, self.stderr = stdout, stderr

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)

    __call__ = show


def _capture(call: Call) -> None:
    words = call.words()
    names = [word for word in words if word not in ("--no-stdout", "--no-stderr", "--no-display")]
    if len(names) > 1 or not all(name.isidentifier() for name in names):
        raise UsageError("write it as: %%capture [--no-stdout] [--no-stderr] [--no-display] [NAME]")
    saved, stdout, stderr = (sys.stdout, sys.stderr), io.StringIO(), io.StringIO()

    def restore() -> bool:
        sys.stdout, sys.stderr = saved
        call.globals.update({name: Captured(stdout.getvalue(), stderr.getvalue()) for name in names})
        return "--no-display" not in words

    finishers.append(restore)
    sys.stdout = sys.stdout if "--no-stdout" in words else stdout
    sys.stderr = sys.stderr if "--no-stderr" in words else stderr


def _shows(mime: str) -> Callable[[Call], None]:
    return lambda call: host._show({mime: call.body, "text/plain": call.body})


_LINE_MAGICS: dict[str, Callable[[Call], object]] = {
    "!": shell.system,
    "sx": shell.lines,
    "pip": pip.magic,
    "time": timing.time_line,
    "timeit": timing.timeit,
    "matplotlib": _matplotlib,
    "cd": _cd,
    "pwd": lambda call: os.getcwd(),
    "env": _env,
    "run": _run_file,
    **dict.fromkeys(("cat", "cp", "ls", "mkdir", "mv", "rm"), shell.alias),
}
_CELL_MAGICS: dict[str, Callable[[Call], object]] = {
    "bash": shell.script,
    "sh": shell.script,
    "time": timing.time_cell,
    "timeit": timing.timeit,
    "writefile": _writefile,
    "capture": _capture,
    "html": _shows("text/html"),
    "markdown": _shows("text/markdown"),
}
