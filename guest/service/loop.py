"""The service's event loop.

An operation is a function. If it has to wait it is a generator, which yields the time at which it must
next be resumed, or None. Each one is resumed after any event, and looks for itself whether it can go on.
"""

import _signal  # type: ignore[import-not-found]
import errno
import os
import select
import sys
import time

from .. import channel, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Mapping
    from typing import Any

    Waiting = Generator[float | None, None, None]
    Operations = Mapping[str, Callable[["Request"], Any]]

_HEADER_BYTES = 12
_CHUNK_BYTES = 1 << 18


class _Stream:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.data = bytearray()
        os.set_blocking(fd, False)

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd = -1


class Inlet(_Stream):
    """Reads from a descriptor. When it is full, it drops its oldest bytes if `may_drop`, and else waits."""

    events = select.POLLIN

    def __init__(self, fd: int, capacity: int, may_drop: bool) -> None:
        super().__init__(fd)
        self.capacity, self.may_drop = capacity, may_drop
        self.has_dropped = False

    def is_waiting(self) -> bool:
        return self.may_drop or len(self.data) < self.capacity

    def pump(self) -> None:
        try:
            chunk = os.read(self.fd, 1 << 20) if self.fd >= 0 else b""  # no pipe holds more
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            self.close()
        self.data += chunk
        if self.may_drop and len(self.data) > self.capacity:
            del self.data[: len(self.data) - self.capacity]
            self.has_dropped = True

    def take(self, most: int) -> bytes:
        taken = bytes(self.data[:most])
        del self.data[:most]
        return taken


class Outlet(_Stream):
    """Writes to a descriptor. It closes that when the reader has gone, or when it is ending and empty."""

    events = select.POLLOUT

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self.is_ending = False
        self.end_mark = b""  # for a reader that cannot see the descriptor close

    def is_waiting(self) -> bool:
        return bool(self.data)

    def put(self, data: bytes, is_last: bool) -> None:
        self.data += data + self.end_mark if is_last and self.fd >= 0 else data
        self.is_ending |= is_last
        self.pump()

    def pump(self) -> None:
        try:
            if self.data and self.fd >= 0:
                del self.data[: os.write(self.fd, self.data[:_CHUNK_BYTES])]
        except BlockingIOError:
            return
        except OSError:
            self.close()
        if self.is_ending and not self.data:
            self.close()

    def write(self, request: "Request") -> "Waiting":
        self.put(request.get("data"), request.is_set("end"))
        while self.data and self.fd >= 0:
            yield None
        if self.data:
            self.data.clear()
            raise OSError(errno.EPIPE, "")


class Request:
    """One operation's fields, and its answer."""

    def __init__(self, loop: "Loop", number: int, fields: channel.Record) -> None:
        self._loop, self.number, self.fields = loop, number, fields
        self.exit_code = self.signal = 0
        self.is_cancelled = False
        self.deadline = time.monotonic() + self.integer("wait_us") / 1e6

    def get(self, name: str, default: bytes = b"") -> bytes:
        return self.fields.get(name, [default])[0]

    def integer(self, name: str) -> int:
        return int(self.get(name, b"0"))

    def is_set(self, name: str) -> bool:
        return self.get(name) == b"true"

    def wait_until(self, condition: "Callable[[], object]") -> "Waiting":
        """Waits no longer than the request's `wait`."""
        while not condition() and time.monotonic() < self.deadline:
            yield self.deadline

    def send(self, kind: int, *body: bytes) -> None:
        self._loop.send(self.number, kind, *body)

    def send_output(self, kind: int, data: bytes) -> None:
        for at in range(0, len(data), _CHUNK_BYTES):
            self.send(kind, data[at : at + _CHUNK_BYTES])

    def send_value(self, value: object) -> None:
        self.send(channel.VALUE, values.encode(value))


class Loop:
    def __init__(self, socket: int) -> None:
        self.streams: list[Inlet | Outlet] = []
        self.on_child_exit: Callable[[], None] = lambda: None
        self.after_answers: Callable[[], None] = lambda: None
        self._socket = socket
        self._unsent: list[bytes] = []
        self._waiting: dict[int, tuple[Request, Waiting]] = {}
        self._wakeups, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        _signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

    def send(self, number: int, kind: int, *body: bytes) -> None:
        header = sum(map(len, body)) | number << 32 | kind << 64
        self._unsent += header.to_bytes(_HEADER_BYTES, "little"), *body

    def flush(self) -> None:
        is_small = sum(map(len, self._unsent)) < _CHUNK_BYTES
        for part in [b"".join(self._unsent)] if is_small else self._unsent:
            rest = memoryview(part)
            while rest:
                rest = rest[os.write(self._socket, rest) :]
        self._unsent.clear()

    def run(self, operations: "Operations") -> None:
        self.send(0, channel.GUEST_READY, sys.version.split()[0].encode())
        while True:
            deadlines = [self._resume(*each) for each in list(self._waiting.values())]
            self.after_answers()
            self.flush()
            for fd in self._poll(min(filter(None, deadlines), default=None)):
                if fd == self._socket:
                    self._receive(operations)
                elif fd == self._wakeups:
                    os.read(fd, 4096)
                    self.on_child_exit()

    def _poll(self, deadline: float | None) -> list[int]:
        """Pumps the streams that are ready, and returns every descriptor that is."""
        self.streams = [stream for stream in self.streams if stream.fd >= 0]
        streams = {stream.fd: stream for stream in self.streams if stream.is_waiting()}
        poll = select.poll()
        for fd in (self._socket, self._wakeups, *streams):
            poll.register(fd, streams[fd].events if fd in streams else select.POLLIN)
        ready = [fd for fd, _ in poll.poll(deadline and max(deadline - time.monotonic(), 0) * 1000)]
        for fd in ready:
            if fd in streams:
                streams[fd].pump()
        return ready

    def _receive(self, operations: "Operations") -> None:
        header = int.from_bytes(channel.read_exactly(self._socket, _HEADER_BYTES), "little")
        number = header >> 32 & 0xFFFFFFFF
        fields = channel.parse(channel.read_exactly(self._socket, header & 0xFFFFFFFF))
        if header >> 64 == channel.OPERATION:
            request = Request(self, number, fields)
            self._waiting[number] = request, _perform(operations[request.get("operation").decode()], request)
        elif number in self._waiting:
            self._waiting[number][0].is_cancelled = True

    def _resume(self, request: Request, steps: "Waiting") -> float | None:
        """A command ends itself when it is cancelled. Any other operation is dropped."""
        failure = 0
        try:
            if not request.is_cancelled or request.get("operation") == b"exec":
                return next(steps)
            steps.close()
            failure = errno.ECANCELED
        except StopIteration:
            pass
        except OSError as error:
            failure = error.errno or errno.EIO
        except (MemoryError, RecursionError) as error:
            failure = errno.ENOMEM if isinstance(error, MemoryError) else errno.ELOOP
        del self._waiting[request.number]
        request.send(channel.SERVICE_DONE, bytes([failure, request.exit_code, request.signal]))
        return None


def _perform(operation: "Callable[[Request], Any]", request: Request) -> "Waiting":
    yield from operation(request) or ()
