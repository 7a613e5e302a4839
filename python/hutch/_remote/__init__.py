"""`hutch.connect` and `hutch.connect_async`: the usual classes, with a server as their provider."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._blocking import BLOCKING
from .._sandbox import Job, Sandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._async import AsyncSandbox
    from .._options import Content, RunOptions
    from .._provider import Provider


def connect(url: str, key: str | None = None, *, patience: float = 60) -> Sandbox:
    """Use the `Sandbox` that `hutch serve` keeps for a key. `key` defaults to HUTCH_API_KEY.

    While the server's queue is full, a request is tried again for up to `patience` seconds.
    """
    from .client import Client, Endpoint
    from .connections import BlockingConnection
    from .server import Server

    return _RemoteSandbox(Server(Client(Endpoint(url, key, patience), BLOCKING, BlockingConnection)))


def connect_async(url: str, key: str | None = None, *, patience: float = 60) -> AsyncSandbox:
    """`connect` for asyncio. It contacts the server when it is entered, awaited, or first used."""
    from .._async import AsyncSandbox
    from .._asyncio import ASYNCIO
    from .client import Client, Endpoint
    from .connections import AsyncConnection
    from .server import Server

    return AsyncSandbox._using(Server(Client(Endpoint(url, key, patience), ASYNCIO, AsyncConnection)))


class _RemoteSandbox(Sandbox):
    def __init__(self, server: Provider) -> None:
        self._attach(server)

    def submit(self, code: Content, **options: Unpack[RunOptions]) -> Job:
        # `Job.cancel` needs the run's id, which the server tells only to a client that asks for a stream.
        options["on_output"] = options.get("on_output") or (lambda stream, text: None)
        return super().submit(code, **options)
