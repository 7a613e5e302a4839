"""`AsyncSandbox` and `AsyncSession`: the same, on an asyncio event loop."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _answer, _options, _wire
from ._answer import Answer
from ._channel import GONE, Channel, Frame
from ._errors import HutchError, OptionError, SandboxError, SessionEndedError
from ._session import ENDED, file_request
from ._supervisor import Supervisor

if TYPE_CHECKING:
    from collections.abc import Generator

    from typing_extensions import Self, Unpack

    from ._options import (
        CallOptions,
        Content,
        OutputHandler,
        RunOptions,
        SandboxOptions,
        SessionOptions,
        SnippetOptions,
        StrPath,
        Tasks,
        Tools,
    )
    from ._result import Result, SandboxInfo

_READ_MAX_BYTES = 1 << 18


async def _send(channel: Channel, kind: int, parts: _wire.Parts) -> None:
    try:
        for piece in _wire.frame(kind, parts):
            await asyncio.get_running_loop().sock_sendall(channel.socket, piece)
    except (OSError, ValueError) as error:
        if isinstance(error, OptionError):
            raise
        raise SandboxError(GONE) from None


async def _receive(channel: Channel) -> Frame:
    reader, loop = channel.read_frame(), asyncio.get_running_loop()
    try:
        wanted = next(reader)
        while data := await loop.sock_recv(channel.socket, min(abs(wanted), _READ_MAX_BYTES)):
            wanted = reader.send(data)
    except StopIteration as done:
        frame: Frame = done.value
        return frame
    except OSError:
        pass
    raise SandboxError(GONE)


async def _use_tool(tools: Tools | None, request: bytes) -> bytes:
    """A plain function runs in a thread, so that it cannot hold up the loop."""
    try:
        call = _answer.tool_call(tools, request)
        value = call() if inspect.iscoroutinefunction(call) else await asyncio.to_thread(call)
        return _answer.tool_value(await value if inspect.isawaitable(value) else value)
    except Exception as error:
        return _answer.tool_error(error)


async def _await_answer(channel: Channel, on_output: OutputHandler | None, tools: Tools | None) -> Answer:
    answer = Answer()
    while True:
        kind, name, body = await _receive(channel)
        if kind == _wire.TOOL_CALL:
            await _send(channel, _wire.TOOL_REPLY, [await _use_tool(tools, body)])
            continue
        for stream, text in answer.texts(kind, body) if on_output else ():
            if on_output and inspect.isawaitable(told := on_output(stream, text)):
                await told
        if answer.take(kind, name, body):
            return answer


class AsyncSandbox:
    """`Sandbox` with `await`. Cancelling a task ends its run. It starts on entry, or at its first use."""

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        self._supervisor = Supervisor(options)
        self._turns: asyncio.Semaphore | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def info(self) -> SandboxInfo:
        """What each result's `sandbox` will say."""
        return self._supervisor.info

    async def run(self, code: Content, **options: Unpack[RunOptions]) -> Result:
        return await self._run(_options.run_request(code, options), options)

    async def call(
        self,
        code: Content,
        name: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        return await self._run(_options.call_request(code, name, args, kwargs, options), options)

    def submit(self, code: Content, **options: Unpack[RunOptions]) -> asyncio.Task[Result]:
        return asyncio.ensure_future(self._run(_options.run_request(code, options), options))

    @overload
    def map(self, tasks: Tasks, *, return_exceptions: Literal[False] = False) -> AsyncIterator[Result]: ...
    @overload
    def map(self, tasks: Tasks, *, return_exceptions: bool) -> AsyncIterator[Result | HutchError]: ...
    async def map(self, tasks: Tasks, *, return_exceptions: bool = False) -> AsyncIterator[Any]:
        """Use it with `async for`."""
        from ._batch import map_tasks_async

        await self._start()
        workers = int(self._supervisor.facts["concurrency"])
        async with contextlib.aclosing(map_tasks_async(self, tasks, workers, return_exceptions)) as results:
            async for result in results:
                yield result

    def session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Use it with `async with`, or await it."""
        return AsyncSession(self, _options.session_request(options), options.get("tools"))

    async def close(self) -> None:
        await asyncio.to_thread(self._supervisor.close)

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _start(self) -> asyncio.Semaphore:
        """Returns what keeps thousands of waiting tasks from holding a connection each."""
        if not self._supervisor.is_started:
            await asyncio.to_thread(self._supervisor.start)
        if self._turns is None or self._loop is not asyncio.get_running_loop():
            self._loop = asyncio.get_running_loop()
            self._turns = asyncio.Semaphore(int(self._supervisor.facts["concurrency"]) + 128)
        return self._turns

    async def _ask(
        self, kind: int, request: _wire.Parts, options: Mapping[str, Any]
    ) -> tuple[Channel, Answer]:
        channel = self._supervisor.take()
        try:
            channel.socket.setblocking(False)
            await _send(channel, kind, request)
            return channel, await _await_answer(channel, options.get("on_output"), options.get("tools"))
        except BaseException:
            channel.close()
            raise

    async def _run(self, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        async with await self._start():
            info = self._supervisor.info
            channel, answer = await self._ask(_wire.RUN, request, options)
        self._supervisor.give_back(channel)
        return answer.result(info)


class AsyncSession:
    """`Session` with `await`. Cancelling a task that is waiting on a snippet ends the session."""

    def __init__(self, box: AsyncSandbox, request: _wire.Parts, tools: Tools | None) -> None:
        self._box, self._request, self._tools = box, request, tools
        self._channel: Channel | None = None
        self._turn = asyncio.Lock()
        self._ended = False

    async def run(self, code: Content, **options: Unpack[SnippetOptions]) -> Result:
        request = _options.snippet_request(code, options)
        answer = await self._ask(_wire.SNIPPET, request, options.get("on_output"))
        result = answer.result(self._box.info)
        if result.session_ended:
            await self.close()
        return result

    async def write_file(self, path: StrPath, data: Content) -> None:
        await self._ask(_wire.WRITE_FILE, file_request(path, data))

    async def read_file(self, path: StrPath) -> bytes:
        return (await self._ask(_wire.READ_FILE, [_options.path_bytes(path)])).files.popitem()[1]

    async def list_files(self) -> list[str]:
        return sorted((await self._ask(_wire.LIST_FILES, [])).files)

    async def interrupt(self) -> None:
        if self._channel and not self._ended:
            with contextlib.suppress(SandboxError):
                await _send(self._channel, _wire.INTERRUPT, [])

    async def close(self) -> None:
        self._ended = True
        if self._channel:
            self._channel.hang_up()  # wakes a task that is waiting on it, which then closes it
            if not self._turn.locked():
                self._channel.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        async with self._turn:
            await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _open(self) -> Channel:
        if self._ended:
            raise SessionEndedError(ENDED)
        if self._channel is None:
            await self._box._start()
            self._channel, _ = await self._box._ask(_wire.SESSION, self._request, {})
        return self._channel

    async def _ask(self, kind: int, request: _wire.Parts, on_output: OutputHandler | None = None) -> Answer:
        async with self._turn:
            channel = await self._open()
            try:
                await _send(channel, kind, request)
                return await _await_answer(channel, on_output, self._tools)
            except OptionError:
                raise
            except BaseException as error:
                was_closed, self._ended = self._ended or self._box._supervisor.is_closed, True
                channel.close()
                if was_closed and isinstance(error, SandboxError):
                    raise SessionEndedError(ENDED) from None
                raise
