import json
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def server():
    """The URL of a `hutch serve`."""
    command = ["hutch", "serve", "--listen=127.0.0.1:0", "--no-auth", "--allow-no-cgroup", "--timeout=5m"]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while '"listening"' not in (text := Path(log.name).read_text()) or not text.endswith("\n"):
                assert process.poll() is None, text
                time.sleep(0.01)
            yield next(entry["url"] for entry in map(json.loads, text.splitlines()) if "url" in entry)
        finally:
            process.terminate()
