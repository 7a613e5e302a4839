"""`AsyncSandbox` and `AsyncSession`. Most of their methods are inherited from _core.py."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _options, _wire
from ._asyncio import ASYNCIO
from ._core import SandboxCore, SessionCore
from ._errors import HutchError
from ._supervisor import Supervisor

if TYPE_CHECKING:
    from collections.abc import Generator

    from typing_extensions import Self, Unpack

    from ._options import Content, ForkOptions, RunOptions, SandboxOptions, SessionOptions, Tasks
    from ._provider import Provider
    from ._result import Result

# How many runs beyond `concurrency` may hold a connection. The rest wait here, where they cost no descriptor.
_QUEUED_MAX = 128


class _LoopState:
    """asyncio's locks belong to one event loop, and an AsyncSandbox may be used on several in turn."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.starting = asyncio.Lock()
        self.runs: asyncio.Semaphore | None = None


class AsyncSandbox(SandboxCore):
    """`Sandbox` with `await`. Cancelling a task ends its run.

    It starts when it is entered with `async with`, awaited, or first used.
    """

    _state: _LoopState | None = None

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        super().__init__(Supervisor(options, ASYNCIO))

    @classmethod
    def _using(cls, provider: Provider) -> Self:
        box = cls.__new__(cls)
        SandboxCore.__init__(box, provider)
        return box

    def submit(self, code: Content, **options: Unpack[RunOptions]) -> asyncio.Task[Result]:
        """Start a run, or queue it, and return at once."""
        return asyncio.ensure_future(self._run(_options.run_request(code, options), options))

    @overload
    def map(self, tasks: Tasks, *, return_exceptions: Literal[False] = False) -> AsyncIterator[Result]: ...
    @overload
    def map(self, tasks: Tasks, *, return_exceptions: bool) -> AsyncIterator[Result | HutchError]: ...
    async def map(self, tasks: Tasks, *, return_exceptions: bool = False) -> AsyncIterator[Any]:
        """Run tasks in parallel, and yield their results in order. Use it with `async for`."""
        from ._batch import map_tasks_async

        await self._start()
        results = map_tasks_async(self, tasks, self._concurrency, return_exceptions)
        async with contextlib.aclosing(results):
            async for result in results:
                yield result

    def session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Keep one interpreter alive for a series of snippets. Use it with `async with`, or await it."""
        return AsyncSession(self._supervisor, options)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _start(self) -> asyncio.Semaphore:
        """Returns the semaphore that limits how many runs hold a connection."""
        state = self._state
        if state is None or state.loop is not asyncio.get_running_loop():
            state = self._state = _LoopState()
        async with state.starting:
            await self._supervisor.open()
            if state.runs is None:
                state.runs = asyncio.Semaphore(self._concurrency + _QUEUED_MAX)
        return state.runs

    async def _run(self, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        async with await self._start():
            return await super()._run(request, options)

    async def _run_pair(self, request: _wire.Parts) -> list[Result]:
        async with await self._start():
            return await super()._run_pair(request)


class AsyncSession(SessionCore):
    """`Session` with `await`. Cancelling a task that is waiting on a snippet ends the session."""

    def fork(self, **options: Unpack[ForkOptions]) -> AsyncSession:
        """An independent copy of this session. It is made when awaited, or entered with `async with`."""
        return AsyncSession(self._supervisor, options, self)

    def forward(
        self, port: int, *, local_port: int = 0
    ) -> contextlib.AbstractAsyncContextManager[tuple[str, int]]:
        """Inside `async with`, connections to the (host, port) that this gives reach the guest's `port`."""
        from ._forward import forward_async

        return forward_async(self, port, local_port)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
