import contextlib

import pytest

import hutch
from clients.driving import Loop
from server.serving import ALICE, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--concurrency=2") as shared:
        yield shared


@pytest.fixture(params=["blocking", "async"])
def make(request):
    """Calls whichever of two constructors suits the runtime under test, and closes the client afterwards."""
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(Loop())

        def make(blocking, asynchronous, *args, **keywords):
            if request.param == "blocking":
                return stack.enter_context(blocking(*args, **keywords))
            return stack.enter_context(loop.call(asynchronous, *args, **keywords))

        yield make


@pytest.fixture
def open_local(make):
    return lambda: make(hutch.Sandbox, hutch.AsyncSandbox, concurrency=2, timeout=120)


@pytest.fixture
def connect(make):
    return lambda *args, **keywords: make(hutch.connect, hutch.connect_async, *args, **keywords)


@pytest.fixture(params=["local", "remote"])
def client(request, open_local, connect):
    """Each of the four clients, with room for two runs at a time."""
    return open_local() if request.param == "local" else connect(request.getfixturevalue("server").url, ALICE)
