"""The supervisor's frames, as src/wire/protocol.h defines them."""

import struct
from collections.abc import Iterator

from ._errors import HutchError, OptionError, SandboxError, SessionEndedError, UnavailableError

OPEN, RUN, SESSION, SNIPPET, WRITE_FILE, READ_FILE, LIST_FILES, TOOL_REPLY, STDIN, INTERRUPT, CANCEL = range(
    1, 12
)
READY, FAILED, DONE, RESULT, STDOUT, STDERR, DISPLAY, VALUE, EXCEPTION, FILE, DENIED, TOOL_CALL = range(
    32, 44
)

STATUSES = ("ok", "error", "crashed", "timeout", "cpu_limit", "memory_limit", "output_limit", "cancelled")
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
)

HEADER = struct.Struct("<III")
OUTCOME = struct.Struct("<B??xiiIQQQ")
_SIZE = struct.Struct("<I")
_FRAME_MAX_BYTES = 1 << 30
_JOIN_MAX_BYTES = 1 << 20

Parts = list[bytes]


class _NoSuchFileError(OptionError, FileNotFoundError):
    """A session's workspace has no such file."""


_ERRORS: dict[int, type[HutchError]] = {
    1: OptionError,
    2: UnavailableError,
    4: SessionEndedError,
    5: _NoSuchFileError,
}


def add_field(record: Parts, name: str, *value: bytes) -> None:
    size = sum(map(len, value))
    _check_size(size)
    record += (name.encode(), b"\0", _SIZE.pack(size), *value, b"\0")


def _check_size(size: int) -> None:
    if size > _FRAME_MAX_BYTES:
        raise OptionError("the code, stdin and files together are over 1 GiB; use mounts for large inputs")


def frame(kind: int, parts: Parts) -> Parts:
    """The pieces to send. Large ones are not joined, which would copy them."""
    size = sum(map(len, parts))
    _check_size(size)
    pieces = [HEADER.pack(size, 0, kind), *parts]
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
    return _ERRORS.get(_SIZE.unpack_from(body)[0], SandboxError)(body[4:].decode(errors="replace"))
