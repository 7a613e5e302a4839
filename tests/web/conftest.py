"""Headless Chromium and Firefox, a server for web/, and a decoy server that a guest must never reach."""

import http.server
import os
import shutil
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

WEB = Path(__file__).parents[2] / "web"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--js-flags=--liftoff-only",  # optimizing Pyodide costs more than these short programs gain
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_PREFERENCES = {
    "javascript.options.wasm_optimizingjit": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}
# Playwright drives a stock Firefox over WebDriver BiDi, which it calls the moz-firefox channel.
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], {"args": CHROMIUM_FLAGS}),
    "firefox": (
        ["firefox-esr", "firefox"],
        {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_PREFERENCES},
    ),
}
DEADLINE_MS = 300_000


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    with server:
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


class Site(http.server.SimpleHTTPRequestHandler):
    """Serves web/. A test can replace text in a file, and make Pyodide's download stall."""

    def __init__(self, *args):
        super().__init__(*args, directory=WEB)

    def do_GET(self):
        if self.path == "/blank.html":
            self.answer(b"<!doctype html><title>blank</title>")
        elif self.path in self.server.edits:
            text = (WEB / self.path[1:]).read_text()
            for old, new in self.server.edits[self.path].items():
                assert old in text
                text = text.replace(old, new)
            self.answer(text.encode())
        elif self.path.endswith(".wasm") and not self.server.flowing.is_set():
            self.answer(bytes(1 << 20), missing=1)
            self.server.stalled.set()
            self.server.flowing.wait(DEADLINE_MS / 1000)
        else:
            with suppress(ConnectionError):
                super().do_GET()

    def answer(self, body, missing=0):
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(self.path))
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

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


@pytest.fixture
def site():
    if not (WEB / "dist/playground.js").exists():
        pytest.skip("the playground is not built: run `make web`")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site)
    # On a loaded machine, Pyodide can take longer to start than the module allows.
    server.edits = {"/cell.js": {"START_DEADLINE_MS = 120_000": f"START_DEADLINE_MS = {DEADLINE_MS}"}}
    server.flowing, server.stalled = threading.Event(), threading.Event()
    server.flowing.set()
    with serving(server) as address:
        server.url = f"http://{address}"
        yield server
        server.flowing.set()


@pytest.fixture
def decoy():
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Decoy)
    server.paths = []
    with serving(server) as server.address:
        yield server


# Playwright holds this thread's event loop, so it must be gone before another folder's tests use asyncio.
@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    api = pytest.importorskip("playwright.sync_api")
    programs, options = BROWSERS[request.param]
    variable = request.param.upper()
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, programs)), None)
    if not path:
        pytest.skip(f"{request.param} is not on PATH; set {variable} to its path")
    with api.sync_playwright() as playwright:
        downloads = tmp_path_factory.mktemp("downloads")
        launched = playwright[request.param].launch(
            executable_path=path, downloads_path=downloads, timeout=DEADLINE_MS, **options
        )
        launched.downloads = downloads
        yield launched
        launched.close()


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1200, "height": 640}) as context:
        context.set_default_timeout(DEADLINE_MS)
        yield context.new_page()


@pytest.fixture
def page(tab, site):
    """An empty page that has the module as `hutch`."""
    tab.goto(f"{site.url}/blank.html")
    tab.evaluate("async () => { window.hutch = await import('/hutch.js'); }")
    return tab


@pytest.fixture
def run(page):
    def run(code, **options):
        return page.evaluate(
            "([code, options]) => hutch.run(code, options)", [code, {"timeout": 120, **options}]
        )

    return run
