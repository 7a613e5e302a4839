"""The handle of a checkpoint. The checkpoint itself is in the supervisor."""

from __future__ import annotations

import contextlib
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _options, _wire
from ._blocking import blocking
from ._errors import HutchError, OptionError

if TYPE_CHECKING:
    from collections.abc import Mapping

    from typing_extensions import Self

    from ._install import History
    from ._overlays import Baseline
    from ._provider import Provider


class Held:
    """The ids of a provider's checkpoints. A finalizer cannot wait, so it leaves its id for later."""

    def __init__(self) -> None:
        self.open: set[str] = set()
        self.abandoned: list[str] = []

    async def free_abandoned(self, provider: Provider) -> None:
        with contextlib.suppress(IndexError):
            while True:
                await self.free(provider, self.abandoned.pop())

    async def free(self, provider: Provider, checkpoint_id: str) -> None:
        """It is no error if the checkpoint has expired, or has gone with its Sandbox."""
        self.open.discard(checkpoint_id)
        with contextlib.suppress(HutchError):
            conversation = await provider.ask(
                _wire.FORGET, _options.operation_fields(checkpoint=checkpoint_id)
            )
            try:
                await conversation.answer(None, None)
            except BaseException:
                await conversation.close()
                raise
            await conversation.release()


class SessionNotes(NamedTuple):
    """What only the client knows of the session that was saved."""

    options: Mapping[str, Any]
    baseline: Baseline | None
    installs: History


class AsyncCheckpoint:
    """`Checkpoint` with `await`."""

    def __init__(self, provider: Provider, checkpoint_id: str, notes: SessionNotes) -> None:
        self.id = checkpoint_id
        self._provider, self._notes = provider, notes
        provider.checkpoints.open.add(checkpoint_id)
        self._finalizer = weakref.finalize(self, provider.checkpoints.abandoned.append, checkpoint_id)

    async def close(self) -> None:
        """Free it. Sessions that have started from it go on."""
        if self._finalizer.detach():
            await self._provider.checkpoints.free(self._provider, self.id)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<checkpoint{'' if self._finalizer.alive else ', closed'}>"


class Checkpoint:
    """A session's interpreter and files at one moment. It lasts until it, or its Sandbox, is closed."""

    def __init__(self, core: AsyncCheckpoint) -> None:
        self._core = core

    @property
    def id(self) -> str:
        """Its name in the HTTP API. It can stand in for this object."""
        return self._core.id

    close = blocking(AsyncCheckpoint.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._core)


def identify(checkpoint: object) -> tuple[str, AsyncCheckpoint | None]:
    """The id, and the handle unless only the id was given."""
    if isinstance(checkpoint, str):
        return checkpoint, None
    core = checkpoint._core if isinstance(checkpoint, Checkpoint) else checkpoint
    if not isinstance(core, AsyncCheckpoint):
        raise OptionError(f"checkpoint: give what checkpoint() returned, not {type(checkpoint).__name__}")
    return core.id, core
