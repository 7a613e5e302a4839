"""What a command means, both as a run of its own and in a session."""

import errno
import os

from . import channel, folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import NoReturn


def arguments(request: channel.Record) -> list[bytes]:
    return [b"/bin/sh", b"-c", *request["command"]] if "command" in request else request["arg"]


def folder(request: channel.Record) -> bytes:
    path = folders.resolve(request.get("cwd", [b"."])[0])
    os.stat(path + b"/")  # raises if it is no folder
    return path


def find(program: bytes, cwd: bytes, variables: "Mapping[bytes, bytes]") -> bytes:
    if b"/" in program:
        return program
    for place in variables.get(b"PATH", b"").split(b":"):
        path = os.path.join(cwd, place, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "")


def failure(program: bytes, error: OSError) -> tuple[bytes, int]:
    """The message and the exit code that a shell would give."""
    if error.errno == errno.ENOENT:
        return b"%b: command not found\n" % program, 127
    return b"%b: %b\n" % (program, os.strerror(error.errno or 0).encode()), 126


def become(request: channel.Record) -> "NoReturn":
    """Replace the interpreter with the command."""
    import _signal  # type: ignore[import-not-found]

    for number in (_signal.SIGINT, _signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    argv = arguments(request)
    try:
        os.chdir(cwd := folder(request))
    except OSError as error:
        os.write(2, b"cannot start in %b: %b\n" % (request["cwd"][0], os.strerror(error.errno or 0).encode()))
        os._exit(126)
    try:
        os.execv(find(argv[0], cwd, os.environb), argv)
    except OSError as error:
        message, code = failure(argv[0], error)
        os.write(2, message)
        os._exit(code)
