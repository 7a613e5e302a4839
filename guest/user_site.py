"""Where a session's own packages go: the user's site folder, which each Python that it starts reads too."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# A client whose Sandbox has `install` offers this tool. No tool of the user's can have such a name.
_TOOL = "hutch.install"
_PIP = """#!/bin/sh
echo 'hutch: pip cannot run as a command. Run `%pip install PACKAGE` in a Python snippet.' >&2
exit 1
"""

host_tool: "Callable[..., Any] | None" = None
folder = ""


def set_up(namespace: "dict[str, Any]") -> None:
    global host_tool, folder
    host_tool = namespace.pop(_TOOL, None)
    if host_tool:
        version = f"{sys.version_info[0]}.{sys.version_info[1]}{'t' * ('t' in getattr(sys, 'abiflags', ''))}"
        folder = f"{os.path.expanduser('~')}/.local/lib/python{version}/site-packages"
        os.environ["PATH"] = f"{folder}/bin:{os.environ.get('PATH', os.defpath)}"
        _explain_pip()


def _explain_pip() -> None:
    """Only a snippet can reach the host, so a command that runs pip is told what to do instead."""
    if any(os.path.isdir(f"{each}/pip") for each in sys.path):
        return
    try:
        os.makedirs(f"{folder}/bin", exist_ok=True)
        with open(f"{folder}/bin/pip", "w") as script:
            script.write(_PIP)
        os.chmod(f"{folder}/bin/pip", 0o755)
        os.symlink("pip", f"{folder}/bin/pip3")
    except OSError:
        pass  # the disk is full already


def activate(path_files: list[str]) -> None:
    """Make what was just put in the folder importable. `path_files` are its new .pth files."""
    import importlib
    import site

    if folder not in sys.path:
        sys.path.append(folder)
    sys.path_importer_cache.pop(folder, None)
    importlib.invalidate_caches()
    for name in path_files:
        site.addpackage(folder, name, None)
