"""Frames and records on the control socket, which joins the guest to the supervisor."""

from os import read, write

# Start of generated code, from src/protocol/schema.toml. Edit that, and run `make generate`.
SESSION = 3
OPERATION = 5
CANCEL = 9
STDOUT = 36
STDERR = 37
DISPLAY = 38
VALUE = 39
EXCEPTION = 40
FILE = 41
TOOL_CALL = 43
GUEST_READY = 65
GUEST_EXIT = 66
GUEST_DONE = 67
GUEST_MET = 68
GUEST_REFUSED = 69
GUEST_START_SERVICE = 70
GUEST_SAVE = 71
SERVICE_DONE = 80
SERVICE_PROCESS_ENDED = 81
LIMIT_PROCESSES = 3
LIMIT_DISK = 4
LIMIT_OUTPUT = 5
_HEADER_BYTES = 12
GUEST_WORKSPACE = "/workspace"
# A virtual environment that hutch makes up; it also holds the agent.
GUEST_PREFIX = "/hutch"
# Under landlock isolation, the tag of the factory and the templates; a process can only lower its tag, so
# each cell's is below this.
TEMPLATE_TAG = 4611686018427387904
# Open only in a template, and in a cell until it is confined.
GUEST_PACKETS_FD = 61
# Shared memory for stdout; see untrusted/spool.h. Under wasm, the file for stdin.
GUEST_SPOOL_FD = 62
# These descriptors are high so that a program's first open() gives 3.
GUEST_CONTROL_FD = 63
# An ioctl that calls the C library's setitimer(), which Pyodide's Python leaves out.
WASM_IOCTL_SET_TIMER = 26740
# An ioctl that waits until Node's background compiler is idle.
WASM_IOCTL_AWAIT_COMPILER = 26741
# End of generated code.

Record = dict[str, list[bytes]]

# The only process that may send frames. Those of a forked child could interleave with its parent's.
owner_pid = 0


def send(kind: int, body: bytes) -> None:
    frame = (len(body) | kind << 64).to_bytes(_HEADER_BYTES, "little") + body
    sent = write(GUEST_CONTROL_FD, frame)
    while sent < len(frame):
        sent += write(GUEST_CONTROL_FD, memoryview(frame)[sent:])


def read_exactly(fd: int, size: int) -> bytes:
    parts = []
    while size:
        part = read(fd, min(size, 1 << 20))
        if not part:
            raise SystemExit(1)
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive() -> tuple[int, bytes]:
    header = int.from_bytes(read_exactly(GUEST_CONTROL_FD, _HEADER_BYTES), "little")
    return header >> 64, read_exactly(GUEST_CONTROL_FD, header & 0xFFFFFFFF)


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
