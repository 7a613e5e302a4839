"""packaging/systemd, installed as docs/server.md says, on a machine that systemd runs."""

import json

import pytest

pytestmark = pytest.mark.slow

KEY = "unit-0123456789abcdef"
INSTALL = f"""
cd /payload
mkdir -p /opt /etc/sysusers.d && cp -a .venv /opt/hutch
install -m 644 packaging/systemd/hutch.sysusers /etc/sysusers.d/hutch.conf && systemd-sysusers
install -m 644 packaging/systemd/hutch.service /etc/systemd/system/
mkdir /etc/hutch && (umask 077; printf 'other-0123456789abcdef\\n{KEY}\\n' >/etc/hutch/keys)
echo 'HUTCH_SERVE_OPTIONS=--timeout 5m --memory 64m' >/etc/default/hutch
systemctl daemon-reload
systemctl start hutch || {{ journalctl --no-pager -u hutch; exit 1; }}
"""
# The service is told to stop while a run waits for its tool, and the run must still finish.
CLIENT = f"""
import json, subprocess, time, hutch

def stop():
    subprocess.run(["systemctl", "stop", "--no-block", "hutch"], check=True)
    while subprocess.run(["systemctl", "is-active", "--quiet", "hutch"]).returncode == 0:
        time.sleep(0.1)

with hutch.connect("http://127.0.0.1:8080", "{KEY}") as box:
    hog = box.run("x = b'x' * (128 << 20)")
    last = box.run("stop(); print(42)", tools={{"stop": stop}})
print(json.dumps([hog.status, last.stdout, "cgroup" in last.sandbox.layers]))
"""


def test_the_unit_serves_outlives_a_memory_hog_and_drains(lab):
    guest = lab.guest("systemd")
    guest.sh(INSTALL)
    done = guest.run(["/opt/hutch/bin/python", "-c", CLIENT])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["memory_limit", "42\n", True]
    assert guest.sh("systemctl stop hutch; systemctl show --value --property=Result hutch") == "success\n"
