"""The frames and records that a client exchanges with its supervisor."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ._errors import (
    CheckpointError,
    HutchError,
    OptionError,
    SandboxError,
    SessionEndedError,
    UnavailableError,
)

_SIZE = struct.Struct("<I")
_JOIN_MAX_BYTES = 1 << 20

Parts = list[bytes]


class _NoSuchFileError(OptionError, FileNotFoundError):
    """The session has no such file."""


class _FileExistsError(OptionError, FileExistsError):
    """Something else has that name."""


class _NotPermittedError(OptionError, PermissionError):
    """The guest may not do that to the file."""


class _IsAFolderError(OptionError, IsADirectoryError):
    """The path names a folder, where a file is needed."""


class _NotAFolderError(OptionError, NotADirectoryError):
    """The path names a file, where a folder is needed."""


class _NoSuchProcessError(OptionError, ProcessLookupError):
    """The session has no such background process."""


class _ConnectionRefusedError(OptionError, ConnectionRefusedError):
    """Nothing in the guest listens on that port."""


class _OnlyFilesLeftError(SessionEndedError):
    """The session has ended, but its working folder can be read until it is closed."""


# Start of generated code, from src/protocol/schema.toml. Edit that, and run `make generate`.
OPEN = 1
RUN = 2
SESSION = 3
SNIPPET = 4
OPERATION = 5
TOOL_REPLY = 6
STDIN = 7
INTERRUPT = 8
CANCEL = 9
PAIR = 10
FORGET = 11
READY = 32
FAILED = 33
DONE = 34
RESULT = 35
STDOUT = 36
STDERR = 37
DISPLAY = 38
VALUE = 39
EXCEPTION = 40
FILE = 41
DENIED = 42
TOOL_CALL = 43
STDIN_TAKEN = 44
LIMIT_VALUES = 45
TUNNEL = 56
GUEST_COMMAND = 64
GUEST_READY = 65
GUEST_EXIT = 66
GUEST_DONE = 67
GUEST_MET = 68
GUEST_REFUSED = 69
GUEST_START_SERVICE = 70
GUEST_SAVE = 71
GUEST_SAVE_DETAILS = 72
GUEST_STORE = 73
GUEST_SAVED = 74
GUEST_STORED = 75
GUEST_RESTORE = 76
GUEST_STDIN = 77
SERVICE_DONE = 80
SERVICE_PROCESS_ENDED = 81

FRAME_MAX_BYTES = 1073741824
STATUSES = (
    "ok",
    "error",
    "crashed",
    "timeout",
    "cpu_limit",
    "memory_limit",
    "output_limit",
    "cancelled",
)
LIMITS = (
    "timeout",
    "cpu_time",
    "memory",
    "processes",
    "disk",
    "output",
    "tool_calls",
    "tool_size",
    "lifetime",
    "network_connections",
    "network_bytes",
    "total_memory",
    "total_processes",
)
ERRORS: dict[int, type[HutchError]] = {
    1: OptionError,
    2: UnavailableError,
    3: SandboxError,
    4: SessionEndedError,
    5: _NoSuchFileError,
    6: _FileExistsError,
    7: _NotPermittedError,
    8: _IsAFolderError,
    9: _NotAFolderError,
    10: _NoSuchProcessError,
    11: _ConnectionRefusedError,
    12: _OnlyFilesLeftError,
    13: CheckpointError,
    14: CheckpointError,
}
FRAME_HEADER = struct.Struct("<III")
OUTCOME = struct.Struct("<B???iiIQQQQQQ")


class Outcome(NamedTuple):
    status: int
    truncated: bool
    session_ended: bool
    keeps_files: bool
    exit_code: int
    signal: int
    limits_hit: int
    wall_us: int
    cpu_us: int
    peak_memory_bytes: int
    held_memory_bytes: int
    held_processes: int
    rolled_back: int


# End of generated code.


def add_field(record: Parts, name: str, *value: bytes) -> None:
    size = sum(map(len, value))
    _check_size(size)
    record += (name.encode(), b"\0", _SIZE.pack(size), *value, b"\0")


def _check_size(size: int) -> None:
    if size > FRAME_MAX_BYTES:
        raise OptionError("the code, stdin and files together are over 1 GiB; use mounts for large inputs")


def frame(kind: int, parts: Parts) -> Parts:
    """The pieces of a frame. Those of a large frame are left apart, because joining would copy them."""
    size = sum(map(len, parts))
    _check_size(size)
    pieces = [FRAME_HEADER.pack(size, 0, kind), *parts]
    return pieces if size > _JOIN_MAX_BYTES else [b"".join(pieces)]


def raw_fields(record: bytes) -> Iterator[tuple[str, bytes]]:
    at = 0
    while at < len(record):
        start = record.index(0, at) + 5
        end = start + _SIZE.unpack_from(record, start - 4)[0]
        yield record[at : start - 5].decode(errors="replace"), record[start:end]
        at = end + 1


def fields(record: bytes) -> Iterator[tuple[str, str]]:
    return ((name, data.decode(errors="replace")) for name, data in raw_fields(record))


def failure(body: bytes) -> HutchError:
    return ERRORS.get(_SIZE.unpack_from(body)[0], SandboxError)(body[4:].decode(errors="replace"))
