"""What depends on the system. `hutch.connect` works on any, and all else needs Linux and the program."""

import os
import sys
from collections.abc import Callable

from ._errors import UnavailableError

PROGRAM = os.path.join(os.path.dirname(__file__), "_hutch")

_SYSTEMS = {"darwin": "macOS", "win32": "Windows"}
_USE_A_SERVER = """\
Run the server in a container, and connect to it. With HUTCH_API_KEY set to a long secret, in hutch's source:

    docker build -t hutch -f packaging/container/Dockerfile .
    docker run --rm -p 127.0.0.1:8080:8080 -e HUTCH_API_KEY hutch

Then use hutch.connect("http://127.0.0.1:8080") in place of hutch.Sandbox(). See docs/install.md."""


def require_linux(what: str) -> None:
    if sys.platform != "linux":
        system = _SYSTEMS.get(sys.platform, sys.platform)
        raise UnavailableError(f"{what} needs Linux, and this is {system}.\n{_USE_A_SERVER}")


def require_program() -> None:
    require_linux("a local Sandbox")
    # An installer takes the client's wheel on any Linux that the other wheels do not fit.
    if not os.path.lexists(PROGRAM):
        raise UnavailableError(
            f"a local Sandbox needs {PROGRAM}, but only hutch's client is installed. Install the manylinux "
            "wheel, which needs x86-64 or aarch64 and glibc 2.28, or build from source. "
            f"Or use a server instead.\n{_USE_A_SERVER}"
        )


def after_fork_in_child(function: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)
