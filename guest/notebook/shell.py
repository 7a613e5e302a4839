"""`!command`, `x = !command` and `%%bash`."""

import os
import re
import sys

from .. import program
from . import pip
from .call import Call, UsageError


class Lines(list[str]):
    """A command's output, with the most used parts of IPython's SList."""

    @property
    def n(self) -> str:
        return "\n".join(self)

    @property
    def s(self) -> str:
        return " ".join(self)

    @property
    def l(self) -> list[str]:  # noqa: E743 - IPython's name
        return list(self)

    def grep(self, pattern: str, prune: bool = False) -> "Lines":
        return Lines(line for line in self if bool(re.search(pattern, line, re.IGNORECASE)) != prune)

    def fields(self, *numbers: int) -> "list[list[str]] | Lines":
        rows = [line.split() for line in self]
        if not numbers:
            return rows
        picked = ([row[number] for number in numbers if -len(row) <= number < len(row)] for row in rows)
        return Lines(" ".join(words) for words in picked if words)


def system(call: Call) -> None:
    call.globals["_exit_code"] = _run(_usual_shell(), call.expanded())[0]


def alias(call: Call) -> None:
    call.globals["_exit_code"] = _run(_usual_shell(), f"{call.name[1:]} {call.expanded()}")[0]


def lines(call: Call) -> Lines:
    call.globals["_exit_code"], output = _run(_usual_shell(), call.expanded(), captures=True)
    return Lines(output.splitlines())


def script(call: Call) -> None:
    words = call.words()
    options, arguments = (
        (words[: words.index("-s")], words[words.index("-s") + 1 :]) if "-s" in words else (words, [])
    )
    if wrong := [word for word in options if not re.fullmatch(r"--no-raise-error|-[euvx]+", word)]:
        raise UsageError(
            f"{call.name} takes -e, -u, -v, -x, --no-raise-error and -s ARGUMENT..., not {wrong[0]}"
        )
    shell = [call.name[2:], *(word for word in options if word != "--no-raise-error")]
    code = _run(shell, call.body, arguments)[0]
    if code and "--no-raise-error" not in options:
        import subprocess

        raise subprocess.CalledProcessError(code, call.name)


def forget_listings() -> None:
    """Importlib's cached listing of a folder can miss a file that was added within the same clock tick."""
    for finder in list(sys.path_importer_cache.values()):
        if finder and hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()


def _usual_shell() -> list[str]:
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"]


def _run(
    shell: list[str], command: str, arguments: list[str] | None = None, captures: bool = False
) -> tuple[int, str]:
    """Returns the exit code, and the output if it is captured."""
    said, command = pip.run_leading(command)
    if not captures:
        print(said, end="")
    if not command:
        return 0, said
    if sys.platform == "emscripten":
        raise UsageError("shell commands need processes, which are not available under wasm isolation")
    code, output = _spawn([*shell, "-c", command, os.path.basename(shell[0]), *(arguments or ())], captures)
    forget_listings()
    return code, said + output


def _spawn(argv: list[str], captures: bool) -> tuple[int, str]:
    """The command writes straight to the session's streams, unless the snippet has replaced those."""
    import subprocess

    program.flush_streams()
    stdout = subprocess.PIPE if captures or sys.stdout is not sys.__stdout__ else None
    stderr = subprocess.STDOUT if captures else subprocess.PIPE if sys.stderr is not sys.__stderr__ else None
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    output, errors = ((data or b"").decode(errors="replace") for data in (done.stdout, done.stderr))
    if not captures:
        print(output, end="")
        print(errors, end="", file=sys.stderr)
    return done.returncode, output
