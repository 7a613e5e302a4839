import contextlib

import pytest

from server.serving import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that leave no mark on it."""
    flags = ["--concurrency=2", "--max-body=8m", "--memory=256m", "--compat=sandboxfusion", "--compat=dify"]
    with Server(tmp_path_factory.mktemp("server"), *flags) as shared:
        yield shared


@pytest.fixture
def serve(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(
            Server(tmp_path_factory.mktemp("server"), *flags, **how)
        )
