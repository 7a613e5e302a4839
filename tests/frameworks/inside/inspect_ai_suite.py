import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from hutch.inspect_ai import HutchSandboxEnvironment

NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module")
async def task():
    await HutchSandboxEnvironment.task_init("check", None)
    yield "check"
    await HutchSandboxEnvironment.task_cleanup("check", None, True)


@pytest.fixture
async def sandbox_env(request, task):
    if request.node.originalname in NEED_ROOT:
        reason = "it adds an account as root, and a guest is never root"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError))
    environments = await HutchSandboxEnvironment.sample_init(task, None, {})
    yield environments["default"]
    await HutchSandboxEnvironment.sample_cleanup(task, None, environments, False)
