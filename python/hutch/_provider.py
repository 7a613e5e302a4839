"""What `Sandbox`, `Job` and `Session` need of whatever runs their jobs: a supervisor, or a server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ._answer import Answer
    from ._options import OutputHandler, Tools
    from ._result import SandboxInfo
    from ._wire import Parts


class Conversation(Protocol):
    """Carries one job at a time. Closing it ends that job."""

    def send(self, kind: int, parts: Parts) -> None: ...
    def await_answer(self, on_output: OutputHandler | None = None, tools: Tools | None = None) -> Answer: ...
    def close(self) -> None: ...


class Provider(Protocol):
    @property
    def info(self) -> SandboxInfo: ...
    @property
    def facts(self) -> Mapping[str, str]:
        """The limits in force, and `concurrency`."""

    @property
    def is_closed(self) -> bool: ...
    def ask(self, kind: int, request: Parts) -> Conversation:
        """Start a job."""

    def give_back(self, channel: Any) -> None:
        """Take back a conversation of `ask`'s whose job is over."""

    def close(self) -> None: ...
