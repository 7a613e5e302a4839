import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.mark.slow
def test_every_task_has_one_result_though_a_node_is_killed():
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    quiet = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_DISABLE_IMPORT_WARNING": "1",
    }
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, since it holds sockets
        job = [sys.executable, Path(__file__).with_name("ray_cluster.py")]
        done = subprocess.run(
            [*unshare, "sh", "-c", 'ip link set lo up && "$@"', "sh", *job],
            env={**os.environ, **quiet, "RAY_TMPDIR": folder, "HOME": folder},
            capture_output=True,
            text=True,
            timeout=400,
            check=False,
        )
    assert done.returncode == 0, done.stderr[-3000:]
    report = json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"seen"')))
    assert report["seen"] == [[f"{n}\n", "error" if n % 50 == 7 else "ok"] for n in range(400)]
    assert 40 <= report["killed_at"] < 390
    assert "not sha256:other" in report["refusal"]
    assert report["grades"] == [[True, {"n": 1}], [False, {"n": 2}]]
