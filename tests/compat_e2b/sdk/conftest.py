"""Gives each check E2B's blocking client, and then its async one behind a blocking face."""

import asyncio
import contextlib
import inspect
import os
import socket
import ssl
import threading
from urllib.parse import urlsplit

import e2b_code_interpreter
import pytest
from common import IS_PINNED, PATIENCE_S

assert [name for _, name in socket.if_nameindex()] == ["lo"], "these checks must have no way out"


class Driven:
    def __init__(self, loop, target):
        self.loop, self.target = loop, target

    def __getattr__(self, name):
        found = getattr(self.target, name)
        return (lambda *a, **k: self.call(found, *a, **k)) if callable(found) else self.drive(found)

    def call(self, function, *args, **keywords):
        async def call():
            value = function(*args, **keywords)
            return await value if inspect.isawaitable(value) else value

        return self.drive(asyncio.run_coroutine_threadsafe(call(), self.loop).result(2 * PATIENCE_S))

    def drive(self, value):
        if isinstance(value, list):
            return [*map(self.drive, value)]
        return Driven(self.loop, value) if "async" in type(value).__module__ else value


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def carry(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.fixture(scope="session", autouse=True)
def tls_proxy(loop, tmp_path_factory):
    """The pinned code interpreter ignores E2B_SANDBOX_URL, and goes to https://49999-ID.DOMAIN."""
    if not IS_PINNED:
        return
    import trustme

    async def relay(reader, writer):
        far = await asyncio.open_connection("127.0.0.1", urlsplit(os.environ["E2B_API_URL"]).port)
        await asyncio.gather(carry(reader, far[1]), carry(far[0], writer))

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("*.hutch.test").configure_cert(context)
    os.environ["SSL_CERT_FILE"] = str(tmp_path_factory.mktemp("tls") / "authority.pem")
    authority.cert_pem.write_to_path(os.environ["SSL_CERT_FILE"])
    asyncio.run_coroutine_threadsafe(
        asyncio.start_server(relay, "127.0.0.1", 443, ssl=context), loop
    ).result()
    look_up = socket.getaddrinfo
    socket.getaddrinfo = lambda host, *a, **k: look_up(
        "127.0.0.1" if "hutch.test" in str(host) else host, *a, **k
    )


@pytest.fixture(params=["blocking", "async"])
def sdk(request, loop):
    """The class `Sandbox`."""
    is_async = request.param == "async"
    yield Driven(loop, e2b_code_interpreter.AsyncSandbox) if is_async else e2b_code_interpreter.Sandbox
    for left in e2b_code_interpreter.Sandbox.list().next_items():
        e2b_code_interpreter.Sandbox.kill(left.sandbox_id)


@pytest.fixture
def is_async(sdk):
    return isinstance(sdk, Driven)


@pytest.fixture
def box(sdk):
    return sdk.create()
