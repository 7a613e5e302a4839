"""Gives the async clients a blocking face, so that one test serves all four clients."""

import asyncio
import inspect
import threading
from contextlib import AbstractAsyncContextManager

import hutch

PATIENCE_S = 60


class Loop:
    """An event loop in a thread of its own. It fails the test if the loop reports an error."""

    def __enter__(self):
        self.loop, self.errors = asyncio.new_event_loop(), []
        self.loop.set_exception_handler(lambda loop, context: self.errors.append(context))
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.call(self.loop.shutdown_asyncgens)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        assert self.errors == []

    def call(self, function, *args, **keywords):
        async def call():
            value = function(*args, **keywords)
            if inspect.isasyncgen(value):
                return [item async for item in value]
            if isinstance(value, asyncio.Task):
                return Submitted(self, value)
            return await value if inspect.isawaitable(value) else value

        value = asyncio.run_coroutine_threadsafe(call(), self.loop).result(PATIENCE_S)
        return [*map(self.drive, value)] if isinstance(value, list) else self.drive(value)

    def drive(self, value):
        is_async = isinstance(value, AbstractAsyncContextManager | hutch.AsyncProcess)
        return Driven(self, value) if is_async else value


class Driven:
    def __init__(self, loop, target):
        self.loop, self.target = loop, target

    def __getattr__(self, name):
        found = getattr(self.target, name)
        return (lambda *a, **k: self.loop.call(found, *a, **k)) if callable(found) else found

    def __enter__(self):
        is_entered = isinstance(self.target, hutch.AsyncSandbox | hutch.AsyncSession)  # by being awaited
        return self if is_entered else self.loop.call(self.target.__aenter__)

    def __exit__(self, *exception):
        self.loop.call(self.target.__aexit__, *exception)


class Submitted:
    """An asyncio task, with the methods of a `Job`."""

    def __init__(self, loop, task):
        self.loop, self.task = loop, task

    def cancel(self):
        self.loop.call(self.task.cancel)

    def result(self):
        return self.loop.call(asyncio.wait_for, self.task, PATIENCE_S)


def undriven(client):
    """For a handler, which the async clients call on the loop and whose value they await."""
    return client.target if isinstance(client, Driven) else client
