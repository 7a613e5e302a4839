"""Puts each of hutch's processes to work, wherever it is installed. Prints the machine, Python and glibc."""

import http.server
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading

import hutch

HUTCH = os.path.join(os.path.dirname(sys.executable), "hutch")
PATIENCE_S = 300
FACTS = """
import os, sys
print(os.uname().machine, "%d.%d" % sys.version_info[:2], os.confstr("CS_GNU_LIBC_VERSION"))
"""
HOG = "import time; kept = [b'x' * 2**20 for _ in range(96)]; time.sleep(60)"


class Origin(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")


def said(result):
    assert result.ok, result
    return result.stdout


def run_and_limit(**options):
    with hutch.Sandbox(timeout=PATIENCE_S, **options) as box, tempfile.NamedTemporaryFile() as decoy:
        assert box.info.python == platform.python_version()
        assert said(box.run("import json; print(json.dumps(6 * 7))")) == "42\n"
        assert box.run("open('b', 'w').write(open('a').read())", files={"a": "x"}).files == {"b": b"x"}
        assert box.run(f"open({decoy.name!r})").error.type in ("FileNotFoundError", "PermissionError")
        assert box.run("import time; time.sleep(60)", timeout=0.1).status == "timeout"
        assert box.run(HOG, memory="48m").status == "memory_limit"
        with box.session(tools={"double": lambda n: 2 * n}) as session:
            session.run("x = double(21)")
            assert session.run("x").value == 42


def use_the_proxy():
    with http.server.HTTPServer(("127.0.0.1", 0), Origin) as origin:
        threading.Thread(target=origin.handle_request, daemon=True).start()
        host = f"api.localhost:{origin.server_port}"
        fetch = f"import urllib.request; print(urllib.request.urlopen('http://{host}').read())"
        allowed = [host, f"127.0.0.1:{origin.server_port}"]
        assert said(hutch.run(fetch, allow_hosts=allowed, timeout=PATIENCE_S)) == "b'hello'\n"


def use_the_server():
    flags = ["--listen=127.0.0.1:0", "--no-auth", "--allow-no-cgroup", f"--timeout={PATIENCE_S}"]
    with subprocess.Popen([HUTCH, "serve", *flags], stderr=subprocess.PIPE) as server:
        try:
            with hutch.connect(
                next(log["url"] for log in map(json.loads, server.stderr) if "url" in log)
            ) as box:
                assert said(box.run("print(42)")) == "42\n"
        finally:
            server.terminate()


run_and_limit()
run_and_limit(cgroup_parent="none", fresh=True)
run_and_limit(isolation="landlock", cgroup_parent="none")
use_the_proxy()
use_the_server()
subprocess.run([HUTCH, "run", f"--timeout={PATIENCE_S}", "-c", FACTS], stdin=subprocess.DEVNULL, check=True)
