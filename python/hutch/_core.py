"""What the methods of a sandbox and of a session do, for all four clients.

This module does no I/O: it builds requests, hands them to a provider (see _provider.py), and reads the
answers. The asyncio classes inherit these coroutines. The blocking classes run them to completion with no
event loop, which works because nothing in the blocking runtime ever suspends.

To add a method, write it here, and add `name = blocking(...)` to `Sandbox` or `Session`. If it sends a new
kind of request, give that an HTTP route in _remote/routes.py.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from . import _options, _wire
from ._errors import OptionError, SandboxError, SessionEndedError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from typing_extensions import Unpack

    from ._answer import Answer
    from ._options import CallOptions, Content, OutputHandler, RunOptions, SnippetOptions, StrPath
    from ._provider import Conversation, Provider
    from ._result import Result, SandboxInfo

_ENDED = "the session has ended"


async def answer_or_close(conversation: Conversation, options: Mapping[str, Any]) -> Answer:
    """Any exception, including Ctrl-C and cancellation, ends the job so that it does not run unattended."""
    try:
        return await conversation.answer(options.get("on_output"), options.get("tools"))
    except BaseException:
        await conversation.close()
        raise


class SandboxCore:
    def __init__(self, provider: Provider) -> None:
        self._supervisor = provider

    @property
    def info(self) -> SandboxInfo:
        """What each result's `sandbox` will say."""
        return self._supervisor.info

    async def run(self, code: Content, **options: Unpack[RunOptions]) -> Result:
        """Run a program in a sandbox that nothing used before, and wait for its result."""
        return await self._run(_options.run_request(code, options), options)

    async def call(
        self,
        code: Content,
        name: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        """Load `code` and call its function `name`. The result's `value` is what that returned."""
        return await self._run(_options.call_request(code, name, args, kwargs, options), options)

    async def close(self) -> None:
        """End every run and session, and wait until nothing of this Sandbox is left."""
        await self._supervisor.aclose()

    @property
    def _concurrency(self) -> int:
        return int(self._supervisor.facts["concurrency"])

    async def _run(self, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        conversation = await self._supervisor.ask(_wire.RUN, request)
        answer = await answer_or_close(conversation, options)
        await conversation.release()
        return answer.result(conversation.info)


class SessionCore:
    def __init__(self, provider: Provider, options: Mapping[str, Any]) -> None:
        self._supervisor = provider
        self._request = _options.session_request(options)
        self._tools = options.get("tools")
        self._conversation: Conversation | None = None
        self._lock = provider.runtime.lock()
        self._lock_holder: object = None
        self._ended = False

    async def run(self, code: Content, **options: Unpack[SnippetOptions]) -> Result:
        """Run a snippet. The result's `value` is its last expression."""
        request = _options.snippet_request(code, options)
        return await self._result(await self._ask(_wire.SNIPPET, request, options.get("on_output")))

    async def write_file(self, path: StrPath, data: Content) -> None:
        """Create or replace a file in the workspace."""
        await self._ask(_wire.WRITE_FILE, [_options.path_bytes(path), b"\0", _options.content("data", data)])

    async def read_file(self, path: StrPath) -> bytes:
        """If there is no such file, raises an OptionError that is also a FileNotFoundError."""
        return (await self._ask(_wire.READ_FILE, [_options.path_bytes(path)])).files.popitem()[1]

    async def list_files(self) -> list[str]:
        """The paths of the workspace's regular files, sorted."""
        return sorted((await self._ask(_wire.LIST_FILES, [])).files)

    async def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the running snippet, if any. Call it from another thread or task."""
        if self._conversation and not self._ended:
            with contextlib.suppress(SandboxError):
                await self._conversation.send(_wire.INTERRUPT, [])

    async def close(self) -> None:
        """End the session, and any snippet that is running in it."""
        self._ended = True
        if self._conversation:
            await self._conversation.close()

    async def _start(self) -> None:
        async with self._lock:
            await self._open()

    async def _open(self) -> Conversation:
        if self._conversation is None and not self._ended:
            conversation = await self._supervisor.ask(_wire.SESSION, self._request)
            await answer_or_close(conversation, {})
            self._conversation, self._request = conversation, []  # the request may hold large files
            if self._ended:  # `close` was called while it was starting
                await conversation.close()
        if self._conversation is None or self._ended:
            raise SessionEndedError(_ENDED)
        return self._conversation

    async def _result(self, answer: Answer) -> Result:
        assert self._conversation
        result = answer.result(self._conversation.info)
        if result.session_ended:
            await self.close()
        return result

    async def _ask(self, kind: int, request: _wire.Parts, on_output: OutputHandler | None = None) -> Answer:
        """Send one request and wait for its answer. Concurrent callers take turns."""
        caller = self._supervisor.runtime.caller()
        if caller == self._lock_holder:
            raise OptionError("a tool or output handler cannot use the session that called it")
        async with self._lock:
            try:
                self._lock_holder = caller
                return await self._exchange(await self._open(), kind, request, on_output)
            finally:
                self._lock_holder = None

    async def _exchange(
        self, conversation: Conversation, kind: int, request: _wire.Parts, on_output: OutputHandler | None
    ) -> Answer:
        has_output = False

        def pass_on(stream: str, text: str) -> object:
            nonlocal has_output
            has_output = True
            return on_output and on_output(stream, text)

        try:
            await conversation.send(kind, request)
            return await conversation.answer(pass_on if on_output else None, self._tools)
        except BaseException as error:
            # A refused request leaves the session usable. Anything else leaves an answer half read, and
            # that includes an OptionError raised by the output handler.
            if isinstance(error, OptionError) and not has_output:
                raise
            was_closed = self._ended or self._supervisor.is_closed
            await self.close()
            if was_closed and isinstance(error, SandboxError):
                raise SessionEndedError(_ENDED) from None
            raise
