"""E2B's own SDKs, unmodified. They and the server run in a network that has only loopback.

The checks are in the folder sdk, and run under each SDK's own interpreter.
"""

import os
import subprocess
from pathlib import Path

import pytest

from compat_e2b.sandboxes import KEYS, serving
from server.serving import until

pytestmark = [pytest.mark.slow, pytest.mark.needs_namespaces]

CHECKS = Path(__file__).with_name("sdk")
CLIENTS = Path(__file__).parents[2] / "build/cache/e2b"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command beside a server, with only the variables that the docs tell a user to set."""
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        network = f"/proc/{holder.pid}/ns/net"
        until(lambda: os.readlink(network) != os.readlink("/proc/self/ns/net"))
        inside = ["nsenter", f"--net={network}"]
        subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
        flags = ["--site-packages", "--memory=1g", "--e2b-domain=hutch.test", "--concurrency=4"]
        folder = tmp_path_factory.mktemp("e2b")
        with serving(folder, *flags, prefix=inside) as server:
            env = {"E2B_API_URL": server.url, "E2B_SANDBOX_URL": server.url, "E2B_API_KEY": KEYS[0]}
            env |= {"OTHER_KEY": KEYS[1], "OPENAI_AGENTS_DISABLE_TRACING": "1", "PATH": os.environ["PATH"]}
            env |= {"HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1", "CLIENTS": str(CLIENTS)}

            def run(*command):
                done = subprocess.run(
                    [*inside, *command], env=env, capture_output=True, text=True, timeout=900
                )
                assert done.returncode == 0, done.stdout[-12000:] + done.stderr[-4000:]
                return done.stdout

            yield run


@pytest.mark.parametrize(
    ("version", "part"),
    [
        *(
            (v, p)
            for v in ("current", "pinned")
            for p in ("sandboxes", "code", "commands", "files", "snapshots")
        ),
        ("pinned", "openai_agents"),
    ],
)
def test_python(run, version, part):
    options = ["-q", "--tb=short", "-c", os.devnull, "-p", "no:cacheprovider", f"--confcutdir={CHECKS}"]
    summary = run(CLIENTS / version / "bin/python", "-m", "pytest", *options, CHECKS / f"check_{part}.py")
    assert " passed" in summary and " skipped" not in summary


def test_javascript(run):
    summary = run(CLIENTS / "node/bin/node", "--test", "--test-reporter=tap", CHECKS / "check_javascript.cjs")
    assert "# fail 0" in summary and "# pass 0" not in summary
