"""`Sandbox`, and the jobs that it runs in the background."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _answer, _options, _wire
from ._errors import HutchError, SandboxError
from ._session import Session
from ._supervisor import Supervisor

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from typing_extensions import Self, Unpack

    from ._options import CallOptions, Content, RunOptions, SandboxOptions, SessionOptions, Tasks
    from ._provider import Conversation, Provider
    from ._result import Result, SandboxInfo


class Sandbox:
    """A policy, and warm capacity for runs under it. Use one for each tenant. It is thread-safe.

    The keywords are those of docs/options.md. Making one waits until it has shown that it can run a guest.
    """

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        supervisor = Supervisor(options)
        supervisor.start()
        self._attach(supervisor)

    def _attach(self, provider: Provider) -> None:
        self._supervisor = provider
        self._background: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()

    @property
    def info(self) -> SandboxInfo:
        """What each result's `sandbox` will say."""
        return self._supervisor.info

    @property
    def _concurrency(self) -> int:
        return int(self._supervisor.facts["concurrency"])

    def run(self, code: Content, **options: Unpack[RunOptions]) -> Result:
        """Run a program in a cell that nothing used before, and wait for its result."""
        return self._run(_options.run_request(code, options), options)

    def call(
        self,
        code: Content,
        name: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        """Load `code` and call its function `name`. The result's `value` is what that returned."""
        return self._run(_options.call_request(code, name, args, kwargs, options), options)

    def submit(self, code: Content, **options: Unpack[RunOptions]) -> Job:
        """Start a run, or queue it, and return at once."""
        from concurrent.futures import ThreadPoolExecutor

        request = _options.run_request(code, options)
        with self._lock:
            if self._background is None:
                self._background = ThreadPoolExecutor(self._concurrency, "hutch")
            return Job(self._supervisor, self._background, request, options)

    @overload
    def map(self, tasks: Tasks, *, return_exceptions: Literal[False] = False) -> Iterator[Result]: ...
    @overload
    def map(self, tasks: Tasks, *, return_exceptions: bool) -> Iterator[Result | HutchError]: ...
    def map(self, tasks: Tasks, *, return_exceptions: bool = False) -> Iterator[Any]:
        """Run tasks in parallel, and yield their results in order. docs/batch.md describes a task."""
        from ._batch import map_tasks

        return map_tasks(self, tasks, self._concurrency, return_exceptions)

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Keep one cell alive for a series of snippets."""
        channel = self._supervisor.ask(_wire.SESSION, _options.session_request(options))
        return Session(self._supervisor, channel, options.get("tools"))

    def close(self) -> None:
        """End every run and session, and wait until nothing of this Sandbox is left."""
        self._supervisor.close()
        with self._lock:
            background, self._background = self._background, None
        if background:
            background.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        info = self._supervisor.info
        channel = self._supervisor.ask(_wire.RUN, request)
        answer = _await_answer(channel, options)
        self._supervisor.give_back(channel)
        return answer.result(info)


def _await_answer(channel: Conversation, options: Mapping[str, Any]) -> _answer.Answer:
    try:
        return channel.await_answer(options.get("on_output"), options.get("tools"))
    except BaseException:
        channel.close()
        raise


class Job:
    """A run that `Sandbox.submit` started."""

    def __init__(
        self,
        provider: Provider,
        threads: ThreadPoolExecutor,
        request: _wire.Parts,
        options: Mapping[str, Any],
    ) -> None:
        self._info = provider.info
        self._lock = threading.Lock()
        self._channel: Conversation | None = None
        self._cancelled = False
        self._future: Future[Result] = threads.submit(self._run, provider, request, options)

    def _run(self, provider: Provider, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        with self._lock:
            if self._cancelled:
                return _answer.cancelled(self._info)
            channel = self._channel = provider.ask(_wire.RUN, request)
        try:
            answer = _await_answer(channel, options)
        finally:
            with self._lock:
                self._channel = None
        provider.give_back(channel)
        return answer.result(self._info)

    def cancel(self) -> None:
        """End the run. Its result is then `cancelled`, unless it had finished."""
        with self._lock:
            self._cancelled = True
            if not self._future.cancel() and self._channel:
                with contextlib.suppress(SandboxError):
                    self._channel.send(_wire.CANCEL, [])

    def done(self) -> bool:
        return self._future.done()

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the result. After `timeout` seconds this raises TimeoutError, and the run goes on."""
        from concurrent import futures

        try:
            return self._future.result(timeout)
        except futures.CancelledError:
            return _answer.cancelled(self._info)
        except futures.TimeoutError:
            raise TimeoutError("the run has not finished") from None
