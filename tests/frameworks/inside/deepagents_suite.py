import pytest
from deepagents.backends import LocalShellBackend
from langchain_tests.integration_tests import SandboxIntegrationTests

import hutch
from hutch.deepagents import HutchBackend

# The suite is behind deepagents itself. docs/clients.md says how.
OUT_OF_DATE = [
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
    "test_write_existing_file_fails",
]


class TestSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with hutch.Sandbox(timeout="5m") as box, HutchBackend(box) as backend:
            yield backend

    @pytest.fixture(autouse=True)
    def _expect_failures(self, request):
        if request.node.name in OUT_OF_DATE:
            request.applymarker(pytest.mark.xfail(reason="it contradicts deepagents", raises=AssertionError))


@pytest.mark.parametrize("name", OUT_OF_DATE)
def test_deepagents_own_backend_fails_them_too(name, tmp_path):
    backend = LocalShellBackend(tmp_path, virtual_mode=False, inherit_env=True)
    TestSuite().test_write_new_file(backend, str(tmp_path / "control"))
    with pytest.raises(AssertionError):
        getattr(TestSuite(), name)(backend, str(tmp_path / "test"))
