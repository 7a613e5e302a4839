"""Parallel work whose results come in order, from input that is read only as needed."""

import collections
import itertools
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hutch._errors import HutchError

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")

# How far each worker may get ahead of a slow task at the front. It bounds the memory.
_AHEAD = 16


def in_order(work: Callable[[_Item], _Outcome], items: Iterable[_Item], workers: int) -> Iterator[_Outcome]:
    threads = ThreadPoolExecutor(workers, "hutch")
    started = (threads.submit(work, item) for item in items)
    try:
        window = collections.deque(itertools.islice(started, workers * _AHEAD))
        while window:
            yield window.popleft().result()
            window.extend(itertools.islice(started, 1))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def map_tasks(box: Any, tasks: Iterable[object], workers: int, return_exceptions: bool) -> Iterator[Any]:
    """`box` is anything with `grade`."""

    def work(task: object) -> object:
        try:
            return box.grade(task)
        except HutchError as error:
            if not return_exceptions:
                raise
            return error

    return in_order(work, tasks, workers)


async def map_tasks_async(
    box: Any, tasks: Iterable[object], workers: int, return_exceptions: bool
) -> AsyncGenerator[Any, None]:
    import asyncio

    started = (asyncio.ensure_future(box.grade(task)) for task in tasks)
    window = collections.deque(itertools.islice(started, workers * _AHEAD))
    try:
        while window:
            try:
                yield await window.popleft()
            except HutchError as error:
                if not return_exceptions:
                    raise
                yield error
            window.extend(itertools.islice(started, 1))
    finally:
        for waiting in window:
            waiting.cancel()
        await asyncio.gather(*window, return_exceptions=True)
