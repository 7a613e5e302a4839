"""A watcher of one of a session's folders."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._blocking import blocking
from ._errors import OptionError, SessionEndedError
from ._options import operation_fields
from ._process import guest_fields, guest_items, waits

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._workspace import WorkspaceCore


@dataclass(frozen=True)
class FileEvent:
    """`kind` is "created", "written", "removed", "renamed" or "mode_changed"."""

    path: str  # relative to the folder
    kind: str


class AsyncWatcher:
    """`Watcher` with `await`."""

    def __init__(self, session: WorkspaceCore, description: object) -> None:
        self._session, self._rollbacks = session, session._rollbacks
        self._number: int = guest_fields(description, watcher=int)["watcher"]
        self._is_closed = False

    async def read(self, timeout: float | None = 0) -> list[FileEvent]:
        """What has changed since the last call. If nothing has, wait up to `timeout` seconds for a change."""
        if self._rollbacks != self._session._rollbacks:
            raise OptionError("the watcher was closed by a rollback")
        for wait in waits(timeout):
            fields = operation_fields(watcher=self._number, wait=wait)
            if events := guest_items(await self._session._perform("read_watcher", fields)):
                return [FileEvent(**guest_fields(each, path=str, kind=str)) for each in events]
        return []

    async def close(self) -> None:
        if not self._is_closed and self._rollbacks == self._session._rollbacks:
            self._is_closed = True
            with contextlib.suppress(SessionEndedError):
                await self._session._perform("unwatch", operation_fields(watcher=self._number))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Watcher:
    """Reports changes in the folder that `Session.watch` was given."""

    def __init__(self, core: AsyncWatcher) -> None:
        self._core = core

    read = blocking(AsyncWatcher.read)
    close = blocking(AsyncWatcher.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
