"""`Sandbox.map` on a Ray cluster. It needs the `ray` extra, and hutch on every node."""

from __future__ import annotations

import collections as _collections
import itertools as _itertools
from dataclasses import dataclass as _dataclass
from typing import TYPE_CHECKING, Any

from ._batch import map_tasks as _map_tasks
from ._errors import HutchError, OptionError, SandboxError, UnavailableError
from ._sandbox import Sandbox

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from typing_extensions import Unpack

    from ._options import SandboxOptions

__all__ = ["map"]

_CHUNK_TASKS = 8  # a call to an actor costs about as much as a short run
_AHEAD_CHUNKS = 8  # for each actor


class _Worker:
    """The actor: one warm Sandbox."""

    def open(self, options: dict[str, Any]) -> str | HutchError | None:
        try:
            self._box = Sandbox(**options)
        except HutchError as error:
            return error
        return self._box.info.image_digest

    def run(self, tasks: list[object]) -> list[Any]:
        return list(_map_tasks(self._box, tasks, self._box._concurrency, return_exceptions=True))


@_dataclass
class _Entry:
    task: object
    attempts: int = 0
    outcome: Any = None


class _Cluster:
    """Gives work only to actors that have started, since a missing node may never come back."""

    def __init__(self, ray: Any, options: dict[str, Any], digest: str | None, retries: int) -> None:
        self._ray, self._options, self._digest, self._retries = ray, options, digest, retries
        self._actor = ray.remote(num_cpus=options["concurrency"], scheduling_strategy="SPREAD")(_Worker)
        self._idle: list[Any] = []
        self._calls: dict[Any, tuple[Any, list[_Entry] | None]] = {}  # None: it is opening
        self._failed_starts = 0
        self.waiting: _collections.deque[_Entry] = _collections.deque()

    def add_actor(self) -> None:
        actor = self._actor.remote()
        self._calls[actor.open.remote(self._options)] = actor, None

    def step(self) -> None:
        """Send out the waiting tasks, and receive one answer."""
        while self._idle and self.waiting:
            size = min(_CHUNK_TASKS, -(-len(self.waiting) // len(self._idle)))
            actor, chunk = self._idle.pop(), [self.waiting.popleft() for _ in range(size)]
            self._calls[actor.run.remote([entry.task for entry in chunk])] = actor, chunk
        (call,), _ = self._ray.wait(list(self._calls))
        actor, entries = self._calls.pop(call)
        try:
            answer = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            self._replace(actor, entries, SandboxError(f"an actor was lost: {error}"))
            return
        if entries is None and isinstance(answer, SandboxError):
            self._replace(actor, None, answer)
            return
        self._idle.append(actor)
        if entries is None:
            self._check_opened(answer)
        else:
            for entry, outcome in zip(entries, answer, strict=True):
                self._settle(entry, outcome)

    def _check_opened(self, digest: str | HutchError | None) -> None:
        if isinstance(digest, HutchError):
            raise digest
        self._failed_starts = 0
        self._digest = self._digest or digest
        if digest != self._digest:
            raise UnavailableError(
                f"a node's image is {digest}, not {self._digest}; build it there from the same lock"
            )

    def _settle(self, entry: _Entry, outcome: object) -> None:
        entry.attempts += 1
        if isinstance(outcome, SandboxError) and entry.attempts <= self._retries:
            self.waiting.appendleft(entry)
        else:
            entry.outcome = outcome

    def _replace(self, actor: Any, entries: list[_Entry] | None, error: SandboxError) -> None:
        self._ray.kill(actor)
        self._failed_starts += entries is None
        if self._failed_starts > (self._retries + 1) * (len(self._calls) + len(self._idle) + 1):
            raise error
        for entry in entries or ():
            self._settle(entry, error)
        self.add_actor()

    def close(self) -> None:
        for actor in [*self._idle, *(actor for actor, _ in self._calls.values())]:
            self._ray.kill(actor)


def map(
    tasks: Iterable[Mapping[str, Any]],
    *,
    actors: int | None = None,
    retries: int = 3,
    image_digest: str | None = None,
    return_exceptions: bool = False,
    **options: Unpack[SandboxOptions],
) -> Iterator[Any]:
    """Yield one Result for each task, in order. Call `ray.init` first.

    Each actor holds one Sandbox with `options`, and as many of the cluster's CPUs as its `concurrency`, which
    is 1 by default. `actors` defaults to filling the cluster. Every node's image must have `image_digest`,
    or else the digest of the first to start. A task is tried `retries` more times after a fault of the
    infrastructure, and never after a result.
    """
    try:
        import ray
    except ImportError:
        raise UnavailableError("hutch.ray needs Ray; install hutch with the extra: hutch[ray]") from None
    if not ray.is_initialized():
        raise OptionError("call ray.init() before hutch.ray.map()")
    if (actors is not None and actors < 1) or retries < 0:
        raise OptionError("actors must be 1 or more, and retries 0 or more")
    cpus = options.get("concurrency") or 1
    cluster = _Cluster(ray, {**options, "concurrency": cpus}, image_digest, retries)
    count = actors or max(1, int(ray.cluster_resources().get("CPU", 1) // cpus))
    return _results(cluster, iter(tasks), count, return_exceptions)


def _results(
    cluster: _Cluster, tasks: Iterator[object], actors: int, return_exceptions: bool
) -> Iterator[Any]:
    window: _collections.deque[_Entry] = _collections.deque()
    try:
        for _ in range(actors):
            cluster.add_actor()
        while True:
            for task in _itertools.islice(tasks, actors * _AHEAD_CHUNKS * _CHUNK_TASKS - len(window)):
                window.append(_Entry(task))
                cluster.waiting.append(window[-1])
            if not window:
                return
            while window[0].outcome is None:
                cluster.step()
            outcome = window.popleft().outcome
            if isinstance(outcome, HutchError) and not return_exceptions:
                raise outcome
            yield outcome
    finally:
        cluster.close()
