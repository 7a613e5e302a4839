"""Commands, and processes in the background."""

import _signal  # type: ignore[import-not-found]
import errno
import os

from .. import _native, channel, command, stdio
from . import terminals, tree
from .loop import Inlet, Loop, Outlet, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Operations, Waiting

_STREAMS = (channel.STDOUT, channel.STDERR)
_READ_MAX_BYTES = 4 << 20
_TERMINAL_READS = 32  # enough to empty one, since a read gives at most 4 KiB
_ENDED_KEPT = 64
_COMMAND_SHOWN_CHARS = 1000
_VARIABLES = os.environb.copy()
# The session is short of something. Any other error is the program's, and is reported as a shell would.
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class _Process:
    def __init__(self, loop: Loop, request: Request, in_background: bool) -> None:
        self.arguments, cwd = command.arguments(request.fields), command.folder(request.fields)
        self.status: int | None = None  # as subprocess gives it: negative for a signal
        self.in_background, self.has_terminal = in_background, request.is_set("terminal")
        self.keeps_running = request.is_set("keep_running")
        self.text = request.get("command") or b" ".join(self.arguments)
        self.pid, self._mark = 0, tree.mark(request.number)
        ends: list[int] = []
        try:
            if self.has_terminal:
                terminals.open_ends(request, ends)
            while len(ends) < 6:
                ends += os.pipe()
            # Given input is a file. The pipe is for a background process, or if there is no room for one.
            given = None if in_background else request.fields.get("stdin")
            if given and (file := stdio.input_file(given[0])) is not None:
                os.close(ends[0])
                ends[0] = file
                del request.fields["stdin"]
            self._spawn(request, cwd, (ends[0], ends[3], ends[5]))
            self.stdin = Outlet(ends.pop(1))
            capacity = max(request.integer("output_bytes") // 2, 1) if in_background else _READ_MAX_BYTES
            may_drop = in_background and not request.is_set("keep_output")
            self.outputs = [Inlet(ends.pop(at), capacity, may_drop) for at in (1, 2)]
        finally:
            for fd in ends:
                os.close(fd)
        self.stdin.end_mark = terminals.END_OF_INPUT if self.has_terminal else b""
        loop.streams += self.stdin, *self.outputs

    def _spawn(self, request: Request, cwd: bytes, streams: tuple[int, int, int]) -> None:
        variables = _VARIABLES | dict(
            each.split(b"=", 1) for each in [*request.fields.get("env", ()), *self._mark]
        )
        try:
            program = command.find(self.arguments[0], cwd, variables)
            arguments = b"\0".join([*self.arguments, b""])
            self.pid = _native.spawn(
                program, cwd, arguments, b"".join(map(b"%b=%b\0".__mod__, variables.items())), streams
            )
            if self.pid < 0:
                raise OSError(-self.pid, "")
        except OSError as error:
            if self.in_background or error.errno in _SHORTAGES:
                raise
            message, self.status = command.failure(self.arguments[0][:255], error)
            os.write(streams[2], message)

    def describe(self) -> dict[str, object]:
        return {
            "pid": self.pid,
            "command": self.text.decode(errors="replace")[:_COMMAND_SHOWN_CHARS],
            "running": self.status is None,
            "exit_code": self.status if self.status is not None and self.status >= 0 else None,
            "signal": -self.status if self.status is not None and self.status < 0 else None,
            "truncated": any(output.has_dropped for output in self.outputs),
        }

    def pump(self) -> None:
        for output in self.outputs * (_TERMINAL_READS if self.has_terminal else 1):
            output.pump()

    def discard(self) -> None:
        """Its children may live on, and must not block or die when they print."""
        self.stdin.close()
        for output in self.outputs:
            output.capacity, output.may_drop = 0, True
            output.data.clear()

    def signal(self, number: int) -> None:
        if self.status is None and number == _signal.SIGKILL:
            tree.kill(self.pid, self._mark)
        elif self.status is None:
            tree.signal(-self.pid, number)


def _ended_children() -> list[tuple[int, int]]:
    ended = []
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended.append(child)
    except ChildProcessError:
        pass
    return ended


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Processes:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._running: dict[int, _Process] = {}
        self._background: dict[int, _Process] = {}
        self._ended: list[_Process] = []  # of those, in the order in which they ended
        self._kept_running = 0  # ended commands that the supervisor counts as background processes
        loop.on_child_exit, loop.after_answers = self._reap, self._let_pause

    def operations(self) -> "Operations":
        return {
            "exec": self._exec,
            "start": self._start,
            "list_processes": lambda request: request.send_value(
                [each.describe() for each in self._background.values()]
            ),
            "read_process": self._read,
            "wait_process": self._wait,
            "write_process": lambda request: self._find(request).stdin.write(request),
            "signal_process": self._signal,
            "resize_process": lambda request: terminals.resize(self._find(request).outputs[0].fd, request),
        }

    def _reap(self) -> None:
        for pid, status in _ended_children():
            if not (process := self._running.pop(pid, None)):
                continue
            process.status = os.waitstatus_to_exitcode(status)
            process.pump()
            process.stdin.close()
            if process.in_background:
                self._ended.append(process)
            if process.in_background and process.keeps_running:
                self._kept_running += 1
            elif process.in_background:
                self._loop.send(0, channel.SERVICE_PROCESS_ENDED, b"\0")

    def _let_pause(self) -> None:
        """What a command leaves running becomes a child of the service, which is a subreaper."""
        if self._kept_running and not _has_children():
            for _ in range(self._kept_running):
                self._loop.send(0, channel.SERVICE_PROCESS_ENDED, b"\0")
            self._kept_running = 0

    def _exec(self, request: Request) -> "Waiting":
        process = _Process(self._loop, request, in_background=False)
        if process.status is None:
            self._running[process.pid] = process
        else:
            process.pump()
        process.stdin.put(request.get("stdin"), is_last=True)
        while True:
            for kind, output in zip(_STREAMS, process.outputs, strict=True):
                request.send_output(kind, output.take(len(output.data)))
            if process.status is not None:
                break
            if request.is_cancelled:
                process.signal(_signal.SIGKILL)
            yield None
        process.discard()
        self._kept_running += process.keeps_running
        request.exit_code, request.signal = max(process.status, 0), max(-process.status, 0)

    def _start(self, request: Request) -> None:
        process = _Process(self._loop, request, in_background=True)
        forgotten = {each.pid for each in self._ended[: -_ENDED_KEPT + 1]} | {process.pid}
        self._ended = [each for each in self._ended if each.pid not in forgotten]
        for pid in forgotten & self._background.keys():
            self._background.pop(pid).discard()
        if "stdin" in request.fields:
            process.stdin.put(request.get("stdin"), is_last=True)
        self._running[process.pid] = self._background[process.pid] = process
        request.send_value(process.describe())

    def _find(self, request: Request) -> _Process:
        if (pid := request.integer("pid")) not in self._background:
            raise OSError(errno.ESRCH, "")
        return self._background[pid]

    def _read(self, request: Request) -> "Waiting":
        process = self._find(request)
        yield from request.wait_until(
            lambda: process.status is not None or any(each.data for each in process.outputs)
        )
        for kind, output in zip(_STREAMS, process.outputs, strict=True):
            request.send_output(kind, output.take(_READ_MAX_BYTES))
            # What an ended process has left running must not wait for a reader that has seen the end.
            output.may_drop |= process.status is not None and not output.data
        request.send_value(process.describe())

    def _wait(self, request: Request) -> "Waiting":
        process = self._find(request)
        yield from request.wait_until(lambda: process.status is not None)
        request.send_value(process.describe())

    def _signal(self, request: Request) -> "Waiting":
        process, number = self._find(request), request.integer("signal")
        process.signal(number)
        while number == _signal.SIGKILL and process.status is None:
            yield None
        request.send_value(process.describe())
