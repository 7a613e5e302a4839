import contextlib

import pytest

from compat_e2b.sandboxes import serving

collect_ignore = ["sdk"]  # test_e2b_sdks.py runs those checks, under other interpreters


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("e2b"), "--max-body=1m", "--compat=dify") as shared:
        yield shared


@pytest.fixture
def serve(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(
            serving(tmp_path_factory.mktemp("e2b"), *flags, **how)
        )
