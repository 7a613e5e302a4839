"""The interfaces through which the core in _core.py reaches the outside world.

There are four clients, because two things vary independently:

- the `Provider` runs the jobs: a local supervisor (_supervisor.py) or a server (_remote);
- the `Runtime` does the waiting: by blocking the thread (_blocking.py) or on asyncio (_asyncio.py).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from contextlib import AbstractAsyncContextManager

    from ._answer import Answer
    from ._channel import Channel
    from ._checkpoint import Held
    from ._install import Origin
    from ._options import OutputHandler, Tools
    from ._result import SandboxInfo
    from ._wire import Parts

_T = TypeVar("_T")


class Conversation(Protocol):
    """The requests and answers of one run, session or operation."""

    info: SandboxInfo
    session_name: str  # by which an operation names this session, once it is open

    async def send(self, kind: int, parts: Parts) -> None: ...
    async def answer(self, on_output: OutputHandler | None, tools: Tools | None) -> Answer:
        """Wait for the answer to the last request, passing on output and serving tool calls meanwhile."""

    async def answer_pair(self) -> list[Answer]:
        """The same for a PAIR request."""

    async def release(self) -> None:
        """Called after a run's last answer, so that its connection can be used again."""

    async def close(self) -> None:
        """End the run or session. A concurrent `answer` raises SandboxError."""


class Provider(Protocol):
    runtime: Runtime
    is_remote: bool
    origin: Origin | None
    """Set if its sessions may install packages."""
    checkpoints: Held

    @property
    def host_folders(self) -> Mapping[str, str]:
        """The folder on this machine for each overlay's guest path."""

    @property
    def info(self) -> SandboxInfo: ...
    @property
    def facts(self) -> Mapping[str, str]:
        """The limits in force, `concurrency`, and a server's `max_body`."""

    @property
    def is_closed(self) -> bool: ...
    async def open(self) -> None:
        """Start, if need be. Until then, reading `info` or `facts` blocks."""

    async def ask(self, kind: int, request: Parts) -> Conversation:
        """Start a run, a session or an operation, or free a checkpoint."""

    async def aclose(self) -> None: ...


class Event(Protocol):
    def set(self) -> None: ...
    async def wait_for(self, seconds: float) -> bool:
        """Whether it was set within that time."""


class Runtime(Protocol):
    def caller(self) -> object:
        """Identifies the current thread or task."""

    def lock(self) -> AbstractAsyncContextManager[Any]: ...
    def event(self) -> Event: ...
    async def call_blocking(self, function: Callable[[], _T]) -> _T: ...
    async def call_handler(self, on_output: OutputHandler, stream: str, text: str) -> None: ...
    async def call_tool(self, tools: Tools | None, request: bytes) -> bytes:
        """Returns the reply for the guest, which holds either the tool's value or its error."""

    def converse(self, channel: Channel, info: SandboxInfo, reuse: Callable[[Channel], None]) -> Conversation:
        """Wrap a connection to a supervisor. `reuse` receives it when the conversation is released."""
