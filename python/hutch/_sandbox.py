"""`Sandbox`, the blocking form of `SandboxCore`, and the jobs that it runs in the background."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _answer, _options, _wire
from ._blocking import blocking, finish
from ._core import SandboxCore, SessionCore, answer_or_close
from ._errors import HutchError, SandboxError
from ._session import Session
from ._supervisor import Supervisor

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from typing_extensions import Self, Unpack

    from ._options import Content, RunOptions, SandboxOptions, SessionOptions, Tasks
    from ._provider import Conversation, Provider
    from ._result import Result, SandboxInfo


class Sandbox:
    """Runs programs under one set of options, and keeps sandboxes ready for them.

    Use one for each tenant. It is thread-safe. The keywords are those of docs/options.md. The constructor
    returns once it has checked that this host can run a program with them.
    """

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        self._attach(Supervisor(options))

    def _attach(self, provider: Provider) -> None:
        finish(provider.open())
        self._supervisor = provider
        self._core = SandboxCore(provider)
        self._background: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()

    @property
    def info(self) -> SandboxInfo:
        """What each result's `sandbox` will say."""
        return self._core.info

    @property
    def _concurrency(self) -> int:
        return self._core._concurrency

    run = blocking(SandboxCore.run)
    call = blocking(SandboxCore.call)
    exec = blocking(SandboxCore.exec)
    grade = blocking(SandboxCore.grade)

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
        """Run tasks in parallel, and yield their results in order. docs/grading.md describes a task."""
        from ._batch import map_tasks

        return map_tasks(self, tasks, self._concurrency, return_exceptions)

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Keep one interpreter alive for a series of snippets."""
        return Session(SessionCore(self._supervisor, options))

    def close(self) -> None:
        """End every run and session, and wait until nothing of this Sandbox is left."""
        finish(self._core.close())
        with self._lock:
            background, self._background = self._background, None
        if background:
            background.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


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
        self._conversation: Conversation | None = None
        self._cancelled = False
        self._future: Future[Result] = threads.submit(self._run, provider, request, options)

    def _run(self, provider: Provider, request: _wire.Parts, options: Mapping[str, Any]) -> Result:
        with self._lock:
            if self._cancelled:
                return _answer.cancelled(self._info)
            conversation = self._conversation = finish(provider.ask(_wire.RUN, request))
        try:
            answer = finish(answer_or_close(conversation, options))
        finally:
            with self._lock:  # a late `cancel` must not reach the next run on this connection
                self._conversation = None
        finish(conversation.release())
        return answer.result(conversation.info)

    def cancel(self) -> None:
        """End the run. Its result is then `cancelled`, unless it had finished."""
        with self._lock:
            self._cancelled = True
            if not self._future.cancel() and self._conversation:
                with contextlib.suppress(SandboxError):
                    finish(self._conversation.send(_wire.CANCEL, []))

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
