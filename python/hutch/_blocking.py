"""The blocking runtime. Its coroutines block the thread and never suspend, so they need no event loop."""

from __future__ import annotations

import functools
import inspect
import threading
from typing import TYPE_CHECKING, Any

from . import _answer
from ._channel import LocalConversation

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Concatenate, ParamSpec, TypeVar

    from ._channel import Channel, Frame
    from ._options import OutputHandler, Tools
    from ._result import SandboxInfo
    from ._wire import Parts

    _P = ParamSpec("_P")
    _T = TypeVar("_T")


def finish(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that uses the blocking runtime, and return its value."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        value: _T = done.value
        return value
    except RuntimeError as error:
        # Python wraps a StopIteration that leaves a coroutine. The caller's handler raised it: unwrap it.
        if error.__cause__ and error.args == ("coroutine raised StopIteration",):
            raise error.__cause__ from None
        raise
    raise AssertionError("a blocking client tried to wait on an event loop")


def blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Any, _P], _T]:
    """The blocking form of a core method, for a class that keeps its core in `_core`."""

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return finish(method(self._core, *args, **kwargs))

    # Tools such as unittest.mock follow `__wrapped__`, and would take this for an async method.
    vars(wrapper)["__signature__"] = inspect.signature(vars(wrapper).pop("__wrapped__"))
    wrapper.__qualname__ = (
        method.__qualname__.replace("Core.", ".").replace("Workspace", "Session").removeprefix("Async")
    )
    return wrapper


class _Conversation(LocalConversation):
    async def send(self, kind: int, parts: Parts) -> None:
        self._channel.send(kind, parts)

    async def _receive(self) -> Frame:
        return self._channel.receive()

    async def close(self) -> None:
        self._channel.close()


class _Lock:
    def __init__(self) -> None:
        # Re-entrant, so that a Ctrl-C just after `acquire` cannot lock the main thread out for good.
        self._lock = threading.RLock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *exception: object) -> None:
        self._lock.release()


class _Event(threading.Event):
    async def wait_for(self, seconds: float) -> bool:
        return self.wait(seconds)


class BlockingRuntime:
    """A `Runtime`; see _provider.py."""

    caller = staticmethod(threading.get_ident)
    lock = _Lock
    event = _Event

    def converse(
        self, channel: Channel, info: SandboxInfo, reuse: Callable[[Channel], None]
    ) -> _Conversation:
        return _Conversation(self, channel, info, reuse)

    async def call_blocking(self, function: Callable[[], _T]) -> _T:
        return function()

    async def call_handler(self, on_output: OutputHandler, stream: str, text: str) -> None:
        on_output(stream, text)

    async def call_tool(self, tools: Tools | None, request: bytes) -> bytes:
        try:
            value = _answer.tool_call(tools, request)()
            return _answer.tool_value(_wait_for(value) if hasattr(value, "__await__") else value)
        except Exception as error:
            return _answer.tool_error(error)


def _wait_for(awaitable: Any) -> Any:
    """Await it in a new thread, because the caller's thread may be running an event loop already."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, wait()).result()


BLOCKING = BlockingRuntime()
