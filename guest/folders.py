"""Where the guest's folders are.

Most tiers give every cell the same paths. Under landlock isolation each cell has its own folder on the
host, so the paths that it inherits from its template must be changed to its own.
"""

import os

from . import _native, channel, gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

prefix = __file__.rsplit("/", 3)[0]
are_private = prefix != channel.GUEST_PREFIX
workspace = channel.GUEST_WORKSPACE
temporary = "/tmp"
shared_memory = "/dev/shm"

_template_folder = f"{prefix.rpartition('/')[0]}/{channel.TEMPLATE_TAG:016x}"
_own_folder = _template_folder
_captured: "list[tuple[Any, str | None]]" = []


def rebase(text: str) -> str:
    return text.replace(_template_folder, _own_folder) if are_private else text


def find_captured_paths() -> None:
    """In a template: note where modules have kept a path in its folder, in a dictionary or a closure."""
    gc.unfreeze()
    _captured.clear()
    for holder in gc.get_objects():
        if type(holder) is dict and holder is not globals():
            _captured.extend((holder, key) for key, value in holder.items() if _is_captured(value))
        elif type(holder).__name__ == "cell" and any(map(_is_captured, gc.get_referents(holder))):
            _captured.append((holder, None))


def _is_captured(value: object) -> bool:
    return type(value) is str and value.startswith(_template_folder)


def find_workspace() -> None:
    """Every interpreter is started in the folder that the `workdir` option names."""
    global workspace
    workspace = os.getcwd()


def settle_in() -> None:
    """Take the working folder for the workspace. Call it before any of the program's code runs."""
    global workspace, temporary, shared_memory, _own_folder
    workspace = os.getcwd()
    _own_folder = workspace.rpartition("/")[0]
    temporary, shared_memory = f"{_own_folder}/tmp", f"{_own_folder}/shm"
    for name in ("HOME", "TMPDIR"):
        value = rebase(os.environ[name])
        _native.overwrite_variable(name.encode(), os.fsencode(value))  # SQLite keeps what getenv() returned
        os.environ[name] = value
    for holder, key in _captured:
        if key is None:
            holder.cell_contents = rebase(holder.cell_contents)
        elif _is_captured(holder.get(key)):
            holder[key] = rebase(holder[key])


def resolve(path: bytes) -> bytes:
    """The absolute form of a path that a client gave. A client may use the usual names in every tier."""
    if are_private:
        for usual, own in ((channel.GUEST_WORKSPACE, workspace), ("/tmp", temporary)):
            is_within = (path + b"/").startswith(f"{usual}/".encode())
            if is_within and not path.startswith(os.fsencode(prefix.rpartition("/")[0])):
                return os.fsencode(own) + path[len(usual) :]
    return os.path.join(os.fsencode(workspace), path)
