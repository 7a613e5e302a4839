"""Headless Chromium, a server for web/, and a decoy server that a guest must never reach."""

import functools
import http.server
import os
import shutil
import socketserver
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

WEB = Path(__file__).parents[2] / "web"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DEADLINE_MS = 180_000


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


class Site(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/blank":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><title>blank</title>")
        return None

    def log_message(self, *args):
        pass


class Decoy(socketserver.StreamRequestHandler):
    """Notes the path of every request, and permits everything, so that only the sandbox can refuse."""

    def handle(self):
        request = self.rfile.readline().split()
        while self.rfile.readline().strip():
            pass
        if request:
            self.server.paths.append(request[1].decode())
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: text/javascript\r\nAccess-Control-Allow-Origin: *\r\n\r\n"
        )


@pytest.fixture(scope="module")
def site():
    if not (WEB / "node_modules/pyodide").is_dir():
        pytest.skip("web/node_modules is missing: run `make web`")
    handler = functools.partial(Site, directory=WEB)
    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as address:
        yield f"http://{address}"


@pytest.fixture
def decoy():
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Decoy)
    server.paths = []
    with serving(server) as server.address:
        yield server


# Playwright holds this thread's event loop, so it must be gone before another folder's tests use asyncio.
@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH; set CHROMIUM to its path")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS, timeout=DEADLINE_MS)


@pytest.fixture
def page(browser, site):
    with browser.new_context(viewport={"width": 1200, "height": 640}) as context:
        context.set_default_timeout(DEADLINE_MS)
        page = context.new_page()
        page.goto(f"{site}/blank")
        page.evaluate("async () => { window.hutch = await import('/hutch.js'); }")
        yield page


@pytest.fixture
def run(page):
    def run(code, **options):
        return page.evaluate(
            "([code, options]) => hutch.run(code, options)", [code, {"timeout": 120, **options}]
        )

    return run
