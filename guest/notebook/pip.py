"""`%pip` and `!pip`. A guest has no pip and no network, so this stands in for it."""

import re
import sys

from . import packages, requirements
from .call import Call, UsageError, split

# The arguments end at a shell operator. A `>` within a word is a version's, although a shell would redirect.
_COMMAND = re.compile(
    r"(?:\s*#.*\n)*\s*(?:uv +|\S*python[\d.]* +-m +)?pip[\d.]* +"
    r"""(?P<arguments>(?:"[^"]*"|'[^']*'|\\\n|(?! +\d?>)[^;&|\n#])*)(?:#.*)?"""
)
_NEXT_COMMAND = re.compile(r"\s*(?:&&|;|\n|$)\s*")
_QUIET = re.compile(r"-U?q+U?|--quiet")
# These change nothing here: there is no cache, prompt or choice of folder, and only wheels are used.
_IGNORED = re.compile(
    r"-U|-v+|--(upgrade|verbose|user|system|no-cache-dir|no-cache|no-input|no-color|prefer-binary"
    r"|break-system-packages|disable-pip-version-check|no-warn-script-location)"
    r"|--(progress-bar|root-user-action|only-binary)=.*"
)
_WITH_VALUE = ("--progress-bar", "--root-user-action", "--only-binary", "--requirement", "-r")


def magic(call: Call) -> None:
    print(_pip(call.words()), end="")


def run_leading(command: str) -> tuple[str, str]:
    """Do the pip commands at the start of a shell command. Returns their output, and what is left to run.

    A command that is not done here is left to the real pip, if the guest has one.
    """
    said = ""
    while found := _COMMAND.match(command):
        words = split(found["arguments"].replace("\\\n", " "), "pip")
        if not {"install", "list", "freeze", "show"} & set(words) and requirements.distribution("pip"):
            break
        output, rest = _pip(words), command[found.end() :]
        if not (separator := _NEXT_COMMAND.match(rest)):
            import shlex

            return said, f"printf %s {shlex.quote(output)} {rest}"  # into a pipe or a file
        said, command = said + output, rest[separator.end() :]
    return said, command


def _pip(words: list[str]) -> str:
    is_quiet = any(map(_QUIET.fullmatch, words))
    action, *arguments = [word for word in words if not _QUIET.fullmatch(word)] or [""]
    if action == "install":
        report = packages.install(_wanted(arguments))
        return "" if is_quiet else report
    if action == "show":
        return "---\n".join(map(_show, arguments))
    if action in ("list", "freeze"):
        separator = "==" if action == "freeze" or "--format=freeze" in arguments else " "
        return "".join(f"{name}{separator}{version}\n" for name, version in requirements.versions().items())
    raise UsageError("pip here has only install, list, freeze and show")


def _wanted(arguments: list[str]) -> list[str]:
    wanted, words = [], iter(arguments)
    for word in words:
        word = f"{word}={next(words, '')}" if word in _WITH_VALUE else word
        if word.startswith(("-r=", "--requirement=")):
            wanted += _read_requirements(word.partition("=")[2])
        elif not word.startswith("-"):
            wanted.append(word)
        elif not _IGNORED.fullmatch(word):
            raise UsageError(f"pip install: {word} cannot be used here; give only names, extras and versions")
    if not arguments:
        raise UsageError("pip install: name at least one package")
    return wanted


def _read_requirements(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig") as file:
        return [text for line in file if (text := line.partition("#")[0].strip())]


def _show(name: str) -> str:
    found = requirements.distribution(name)
    if found is None:
        print(f"WARNING: Package(s) not found: {name}", file=sys.stderr)
        return ""
    fields = {key: found.metadata.get(key, "") for key in ("Name", "Version", "Summary")}
    needs = {
        requirements.name_of(line) for line in found.requires or () if "extra" not in line.partition(";")[2]
    }
    fields |= {"Location": found.locate_file(""), "Requires": ", ".join(sorted(needs))}
    return "".join(f"{key}: {value}\n" for key, value in fields.items())
