import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

import hutch
from hutch.pydantic_ai import HutchWorkspace


class TestSuite(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    async def box(cls):
        async with hutch.AsyncSandbox(timeout="5m") as box:
            yield box

    @pytest.fixture
    def workspaces(self, box):
        return HutchWorkspace(box)

    @pytest.fixture
    async def backend(self, workspaces):
        yield (backend := workspaces.backend())
        if backend.ref:
            await workspaces.destroy(backend.ref)

    @pytest.fixture
    def fresh_backend(self, workspaces):
        return workspaces.backend

    @pytest.fixture
    def attach_backend(self, workspaces):
        return workspaces.backend

    @pytest.fixture
    def destroy_environment(self, workspaces):
        return lambda backend: workspaces.destroy(backend.ref)


class TestThroughAServer(TestSuite):
    @pytest.fixture(scope="class")
    @classmethod
    async def box(cls, server):
        async with hutch.connect_async(server) as box:
            yield box
