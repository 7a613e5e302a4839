"""What the methods of a sandbox and of a session do, for all four clients.

This module does no I/O: it builds requests, hands them to a provider (see _provider.py), and reads the
answers. The asyncio classes inherit these coroutines. The blocking classes run them to completion with no
event loop, which works because nothing in the blocking runtime ever suspends.

To add a method, write it here or in _workspace.py, and add `name = blocking(...)` to `Sandbox` or
`Session`. If it sends a new kind of request, give that an HTTP route in _remote/routes.py.
"""

from __future__ import annotations

import contextlib
import copy
import os
from typing import TYPE_CHECKING, Any

from . import _install, _options, _wire
from ._checkpoint import AsyncCheckpoint, SessionNotes, identify
from ._errors import CheckpointError, OptionError, SandboxError, SessionEndedError
from ._overlays import Baseline
from ._workspace import WorkspaceCore

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Mapping, Sequence

    from typing_extensions import Unpack

    from ._answer import Answer
    from ._checkpoint import Checkpoint
    from ._options import (
        CallOptions,
        Command,
        Content,
        ExecOptions,
        OutputHandler,
        RunOptions,
        SnippetOptions,
        Tools,
    )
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

    async def exec(self, command: Command, **options: Unpack[ExecOptions]) -> Result:
        """Run a command in a sandbox of its own. Text goes to `sh`; a list is a program and its arguments."""
        return await self._run(_options.exec_request(command, options), options)

    async def grade(self, task: Mapping[str, Any]) -> Result:
        """Run one task, and grade it against its cases or tests. docs/grading.md describes a task."""
        from ._batch import grade

        return await grade(self, task)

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

    async def _run_pair(self, request: _wire.Parts) -> list[Result]:
        """A server is given a whole task instead, and gives one result."""
        conversation = await self._supervisor.ask(_wire.PAIR, request)
        try:
            answers = await conversation.answer_pair()
        except BaseException:
            await conversation.close()
            raise
        await conversation.release()
        return [answer.result(conversation.info) for answer in answers]


class SessionCore(WorkspaceCore):
    def __init__(
        self, provider: Provider, options: Mapping[str, Any], origin: SessionCore | None = None
    ) -> None:
        """With an `origin`, it starts as a fork of that."""
        self._supervisor, self._origin = provider, origin
        self._checkpoint: AsyncCheckpoint | None = None  # held until the session has started from it
        if options.get("checkpoint") is not None:
            if origin:
                raise OptionError("a fork takes no checkpoint; give that to session()")
            checkpoint_id, self._checkpoint = identify(options["checkpoint"])
            options = {**options, "checkpoint": checkpoint_id}
        inherited = (
            origin._inherited if origin else self._checkpoint._notes.options if self._checkpoint else {}
        )
        options = {**inherited, **{name: value for name, value in options.items() if value is not None}}
        self._inherited: Mapping[str, Any] = {
            name: options[name] for name in ("tools", "disk", "memory") if name in options
        }
        self._request = _options.session_request(options)
        self._tools = options.get("tools")
        self._installs = _install.History()
        self._installer = _install.Installer(provider, options, self._installs) if provider.origin else None
        if self._installer:
            _wire.add_field(self._request, "tool", _install.TOOL.encode())
            self._tools = {**(self._tools or {}), _install.TOOL: self._installer}
        self._conversation: Conversation | None = None
        self._lock = provider.runtime.lock()
        self._lock_holder: object = None
        self._ended = self._in_snippet = False

    async def run(self, code: Content, **options: Unpack[SnippetOptions]) -> Result:
        """Run a snippet. The result's `value` is its last expression."""
        request = _options.snippet_request(code, options)
        async with self._turn():
            conversation = await self._open()
            answer = await self._exchange(conversation, request, options.get("on_output"), self._tools)
        result = answer.result(conversation.info)
        self._rollbacks += result.rolled_back
        if result.session_ended and not result.limits_hit:  # after a limit, its files can still be read
            await self.close()
        return result

    async def checkpoint(self) -> AsyncCheckpoint:
        """Save the interpreter and the writable files. CheckpointError names what cannot be kept."""
        await self._supervisor.checkpoints.free_abandoned(self._supervisor)
        name = os.urandom(16).hex()
        chosen = (await self._transfer(save=name)).value  # a server chooses the id itself
        notes = SessionNotes(
            self._inherited, copy.deepcopy(self._baseline), _install.History().become(self._installs)
        )
        return AsyncCheckpoint(self._supervisor, chosen["id"] if chosen else name, notes)

    async def rollback(self, checkpoint: Checkpoint | AsyncCheckpoint | str) -> None:
        """Go back to a checkpoint of this Sandbox. Commands and background processes are killed."""
        checkpoint_id, handle = identify(checkpoint)
        await self._transfer(checkpoint=checkpoint_id)
        self._rollbacks += 1
        if handle:
            self._adopt(handle._notes)

    def _adopt(self, notes: SessionNotes) -> None:
        """The older baseline is the one that notices all of the host's changes."""
        self._installs.become(notes.installs)
        if notes.baseline and (not self._baseline or notes.baseline.is_before(self._baseline)):
            self._baseline = copy.deepcopy(notes.baseline)

    async def _transfer(self, **fields: str) -> Result:
        async with self._turn():
            conversation = await self._open()
            answer = await self._exchange(conversation, _options.operation_fields(**fields), None, None)
        result = answer.result(conversation.info)
        if not result.ok:
            raise SessionEndedError(f"{_ENDED} with the status {result.status}")
        return result

    async def install(self, *packages: str) -> dict[str, str]:
        """Add packages, such as "tabulate>=0.9". Returns the version of each that was added, by name."""
        code, limits = _install.snippet(packages, self._installer)
        async with self._turn():
            conversation = await self._open()
            if self._installer:
                self._installer.take_outcome()  # that of an earlier snippet
            tools = {_install.TOOL: self._installer} if self._installer else None
            answer = await self._exchange(conversation, _options.snippet_request(code, limits), None, tools)
            return _install.outcome(answer.result(conversation.info), self._installer)

    async def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the running snippet, if any. Call it from another thread or task."""
        if self._conversation and not self._ended:
            with contextlib.suppress(SandboxError):
                await self._conversation.send(_wire.INTERRUPT, [])
            if self._installer:
                self._installer.interrupt()

    async def close(self) -> None:
        """End the session, and any snippet that is running in it."""
        self._ended = True
        if self._installer:
            self._installer.close()
        if self._conversation:
            await self._conversation.close()

    async def _start(self) -> None:
        async with self._lock:
            await self._open()

    async def _open(self) -> Conversation:
        if self._conversation is None and not self._ended:
            await self._supervisor.checkpoints.free_abandoned(self._supervisor)
            if self._origin:
                async with await self._origin.checkpoint() as point:
                    conversation = await self._begin(point, _options.operation_fields(checkpoint=point.id))
            else:
                conversation = await self._begin(self._checkpoint, [])
            if self._ended:  # `close` was called while it was starting
                await conversation.close()
        if self._conversation is None or self._ended:
            raise SessionEndedError(_ENDED)
        return self._conversation

    async def _begin(self, point: AsyncCheckpoint | None, more_fields: _wire.Parts) -> Conversation:
        conversation = await self._supervisor.ask(_wire.SESSION, self._request + more_fields)
        await answer_or_close(conversation, {})
        self._conversation, self._request = conversation, []  # the request may hold large files
        self._origin = self._checkpoint = None
        if point:
            self._adopt(point._notes)
        if not self._baseline and (folders := self._supervisor.host_folders):
            self._baseline = Baseline(folders)
        return conversation

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self._refuse_reentry()
        async with self._lock:
            try:
                self._lock_holder = self._supervisor.runtime.caller()
                await self._open()
                yield
            finally:
                self._lock_holder = None

    def _refuse_reentry(self) -> None:
        if self._supervisor.runtime.caller() == self._lock_holder:
            raise OptionError("a tool or output handler cannot use the session that called it")

    async def _operate(
        self, operation: str, fields: _wire.Parts, on_output: OutputHandler | None = None
    ) -> Result:
        """It has a connection of its own, so an exception or a cancelled task ends only the operation."""
        if self._in_snippet:
            self._refuse_reentry()
        if self._conversation is None:
            await self._start()
        request = _options.operation_fields(session=(await self._open()).session_name, operation=operation)
        try:
            conversation = await self._supervisor.ask(_wire.OPERATION, request + fields)
            answer = await answer_or_close(conversation, {"on_output": on_output})
        except SandboxError:
            if self._ended or self._supervisor.is_closed:
                raise SessionEndedError(_ENDED) from None
            raise
        await conversation.release()
        return answer.result(conversation.info)

    async def _exchange(
        self,
        conversation: Conversation,
        request: _wire.Parts,
        on_output: OutputHandler | None,
        tools: Tools | None,
    ) -> Answer:
        has_output = False

        def pass_on(stream: str, text: str) -> object:
            nonlocal has_output
            has_output = True
            return on_output and on_output(stream, text)

        try:
            self._in_snippet = True
            await conversation.send(_wire.SNIPPET, request)
            return await conversation.answer(pass_on if on_output else None, tools)
        except BaseException as error:
            # A refused request leaves the session usable. Anything else leaves an answer half read, and
            # that includes an OptionError raised by the output handler.
            if (
                isinstance(error, OptionError | CheckpointError | _wire._OnlyFilesLeftError)
                and not has_output
            ):
                raise
            was_closed = self._ended or self._supervisor.is_closed
            await self.close()
            if was_closed and isinstance(error, SandboxError):
                raise SessionEndedError(_ENDED) from None
            raise
        finally:
            self._in_snippet = False
