"""The server's one session, and the next one when that ends."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from .._async import AsyncSandbox, AsyncSession
from .._carry import Carried, carry_files
from .._errors import HutchError, OptionError, SessionEndedError
from .._process import AsyncProcess
from .sdk import ToolError

_T = TypeVar("_T")


class Keeper:
    def __init__(self, box: AsyncSandbox, options: dict[str, Any]) -> None:
        self._box, self._options = box, options
        self._session = box.session()
        self._lock = asyncio.Lock()
        self._carrying: asyncio.Future[Carried] | None = None
        self._background: set[asyncio.Future[Any]] = set()
        self.processes: dict[int, AsyncProcess] = {}

    @contextlib.asynccontextmanager
    async def using(self) -> AsyncIterator[AsyncSession]:
        """Calls run one at a time, so that cancelling one cannot interrupt another's snippet."""
        async with self._lock:
            if self._carrying:
                await asyncio.shield(self._carrying)
            session = self._session
            try:
                yield session
            except OptionError as error:
                raise ToolError(str(error)) from None
            except HutchError as error:
                cause = error if isinstance(error, SessionEndedError) else f"the sandbox failed: {error}"
                raise ToolError(f"{cause}. {await self.replace(session)}") from None

    async def replace(self, ended: AsyncSession) -> str:
        """Returns what to tell the model. The files are copied even if its call is cancelled meanwhile."""
        if ended is not self._session:
            return f"A new session has started, {Carried()}"
        self._session, self.processes = self._box.session(), {}
        self._carrying = asyncio.ensure_future(carry_files(ended, self._session, self._options))
        return f"A new session has started, {await asyncio.shield(self._carrying)}"

    async def reset(self) -> None:
        ending, self._session, self.processes = self._session, self._box.session(), {}
        await ending.close()

    async def wait_for(
        self, work: Coroutine[Any, Any, _T], stop: Callable[[], Awaitable[object]] | None = None
    ) -> _T:
        """If the call is cancelled, `work` is ended by `stop`, or else cancelled, and is left to clean up."""
        running = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if not stop:
                running.cancel()
            ending = asyncio.gather(running, *([stop()] if stop else []), return_exceptions=True)
            self._background.add(ending)
            ending.add_done_callback(self._background.discard)
            raise
