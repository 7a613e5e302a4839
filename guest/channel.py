"""Frames on the control socket, as src/wire/protocol.h defines them."""

from os import read, write

NOTES_FD, CONTROL_FD = 61, 63

SESSION, SNIPPET, TOOL_REPLY = 3, 4, 8
DISPLAY, VALUE, EXCEPTION, TOOL_CALL = 38, 39, 40, 43
READY, EXIT, DONE, MET = 65, 66, 67, 68
LIMIT_PROCESSES, LIMIT_DISK = 3, 4

Record = dict[str, list[bytes]]

_HEADER_BYTES = 12

# The one process that may speak: frames from its forked children would get mixed up with its own.
owner_pid = 0


def send(kind: int, body: bytes) -> None:
    frame = (len(body) | kind << 64).to_bytes(_HEADER_BYTES, "little") + body
    sent = write(CONTROL_FD, frame)
    while sent < len(frame):
        sent += write(CONTROL_FD, memoryview(frame)[sent:])


def _read_exactly(size: int) -> bytes:
    parts = []
    while size:
        part = read(CONTROL_FD, min(size, 1 << 20))
        if not part:
            raise SystemExit(1)
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive() -> tuple[int, bytes]:
    header = int.from_bytes(_read_exactly(_HEADER_BYTES), "little")
    return header >> 64, _read_exactly(header & 0xFFFFFFFF)


def parse(body: bytes) -> Record:
    record: Record = {}
    at = 0
    while at < len(body):
        start = body.index(0, at) + 5
        end = start + int.from_bytes(body[start - 4 : start], "little")
        record.setdefault(body[at : start - 5].decode(), []).append(body[start:end])
        at = end + 1
    return record


def field(name: bytes, value: bytes) -> bytes:
    return b"%b\0%b%b\0" % (name, len(value).to_bytes(4, "little"), value)


def texts(record: Record, name: str) -> list[str]:
    return [value.decode("utf-8", "surrogateescape") for value in record.get(name, ())]
