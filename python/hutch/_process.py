"""A session's background process."""

from __future__ import annotations

import codecs
import time
from typing import TYPE_CHECKING, Any

from . import _answer, _wire
from ._blocking import blocking
from ._errors import SandboxError
from ._options import operation_fields

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._options import Content
    from ._result import Result
    from ._workspace import WorkspaceCore

_SIGKILL = 9  # the guest's, which the client's platform may lack
_WAIT_MAX_S = 30  # in one request


def guest_fields(value: object, **kinds: Any) -> dict[str, Any]:
    """Check a description that the guest wrote, and keep only the fields named."""
    if isinstance(value, dict) and all(isinstance(value.get(name), kind) for name, kind in kinds.items()):
        return {name: value.get(name) for name in kinds}
    raise SandboxError("the session's answer makes no sense; the guest has tampered with it")


def guest_items(result: Result) -> list[Any]:
    items: list[Any] = guest_fields({"items": result.value}, items=list)["items"]
    return items


def waits(timeout: float | None) -> Iterator[str | None]:
    """The `wait` for each of the requests that together last `timeout` seconds."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (left := max(deadline - time.monotonic(), 0)) > _WAIT_MAX_S:
        yield str(_WAIT_MAX_S)
    yield f"{left:.6f}" if left else None


class AsyncProcess:
    """`Process` with `await`."""

    def __init__(self, session: WorkspaceCore, description: object) -> None:
        self._session, self._rollbacks = session, session._rollbacks
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        self._update(description)

    def _update(self, description: object) -> None:
        number = int | None
        found = guest_fields(
            description, pid=int, command=str, exit_code=number, signal=number, truncated=bool
        )
        self.pid: int = found["pid"]
        self.command: str = found["command"]
        self.truncated: bool = found["truncated"]
        self.returncode: int | None = -found["signal"] if found["signal"] else found["exit_code"]

    async def _ask(self, operation: str, **fields: object) -> Result:
        if self._rollbacks != self._session._rollbacks:
            self.returncode = -_SIGKILL if self.returncode is None else self.returncode
            if operation in ("write_process", "resize_process"):
                raise _wire._NoSuchProcessError(f"process {self.pid} was killed by a rollback")
            return _answer.cancelled(self._session._supervisor.info)
        result = await self._session._perform(operation, operation_fields(pid=self.pid, **fields))
        if operation not in ("write_process", "resize_process"):
            self._update(result.value)
        return result

    async def _wait_with(self, operation: str, timeout: float | None) -> Result:
        """Repeat a request until it brings output, the process has ended, or the time is up."""
        for wait in waits(timeout):
            result = await self._ask(operation, wait=wait)
            if result.stdout_bytes or result.stderr_bytes or self.returncode is not None:
                break
        return result

    async def write(self, data: Content) -> None:
        """Send to its standard input, and wait until it has room for all of that."""
        await self._ask("write_process", data=data)

    async def close_stdin(self) -> None:
        await self._ask("write_process", end=True)

    async def read_bytes(self, timeout: float | None = 0) -> tuple[bytes, bytes]:
        """Its new stdout and stderr. If there is none, wait up to `timeout` seconds for some."""
        result = await self._wait_with("read_process", timeout)
        return result.stdout_bytes, result.stderr_bytes

    async def read(self, timeout: float | None = 0) -> str:
        """The same as text: the new stdout, followed by the new stderr."""
        streams = await self.read_bytes(timeout)
        is_last = self.returncode is not None and not any(streams)
        return "".join(each.decode(data, is_last) for each, data in zip(self._decoders, streams, strict=True))

    async def poll(self) -> int | None:
        """Its exit code, minus the signal that killed it, or None while it runs."""
        await self._ask("wait_process")
        return self.returncode

    async def wait(self, timeout: float | None = None) -> int:
        """Like `poll`, but wait for its end. After `timeout` seconds this raises TimeoutError."""
        await self._wait_with("wait_process", timeout)
        if self.returncode is None:
            raise TimeoutError("the process has not ended")
        return self.returncode

    async def kill(self, signal: int = _SIGKILL) -> None:
        """Kill it and all that it started. Any other signal goes to its process group."""
        await self._ask("signal_process", signal=int(signal))

    async def resize(self, columns: int, rows: int) -> None:
        """Change the size of its terminal."""
        await self._ask("resize_process", columns=columns, rows=rows)

    def __repr__(self) -> str:
        return f"<process {self.pid} {self.command[:80]!r}, returncode={self.returncode}>"


class Process:
    """A command that `Session.start` left running. Its attributes are as of the latest call."""

    def __init__(self, core: AsyncProcess) -> None:
        self._core = core

    @property
    def pid(self) -> int:
        """As the guest sees it."""
        return self._core.pid

    @property
    def command(self) -> str:
        return self._core.command

    @property
    def returncode(self) -> int | None:
        return self._core.returncode

    @property
    def truncated(self) -> bool:
        """True if output was dropped because it was not read in time."""
        return self._core.truncated

    write = blocking(AsyncProcess.write)
    close_stdin = blocking(AsyncProcess.close_stdin)
    read = blocking(AsyncProcess.read)
    read_bytes = blocking(AsyncProcess.read_bytes)
    poll = blocking(AsyncProcess.poll)
    wait = blocking(AsyncProcess.wait)
    kill = blocking(AsyncProcess.kill)
    resize = blocking(AsyncProcess.resize)

    def __repr__(self) -> str:
        return repr(self._core)
