"""A guest that runs JavaScript of its own reaches no server and nothing of the page's."""

import json
import re

import pytest

pytestmark = pytest.mark.slow

# Each probe is tried and waited for. The same module, run by a worker of the page's own, is the control.
NETWORK_PROBES = """
const blob = (source) => URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
const settled = (target) => new Promise((done) => { target.onmessage = target.onerror = done; });
const nested = (name) => `fetch("http://DECOY/${name}").catch(() => {}).then(() => postMessage(1))`;
const probes = {
  fetch: () => fetch("http://DECOY/fetch", { mode: "no-cors" }),
  xhr: () => {
    const request = new XMLHttpRequest();
    request.open("GET", "http://DECOY/xhr", false);
    request.send();
  },
  websocket: () => settled(new WebSocket("ws://DECOY/websocket")),
  events: () => {
    const source = new EventSource("http://DECOY/events");
    return settled(source).then(() => source.close());
  },
  import: () => import("http://DECOY/import"),
  scripts: () => importScripts("http://DECOY/scripts"),
  font: () => new FontFace("f", "url(http://DECOY/font)").load(),
  worker: () => settled(new Worker(blob(nested("worker")))),
  dataworker: () => settled(new Worker(`data:text/javascript,${encodeURIComponent(nested("dataworker"))}`)),
};
export async function probe() {
  for (const attempt of Object.values(probes)) try { await attempt(); } catch {}
  return Object.keys(probes).map((name) => `/${name}`);
}
"""

STORAGE_PROBES = """
const outcome = async (attempt) => { try { return await attempt(); } catch { return null; } };
export async function probe() {
  return {
    origin: self.origin,
    page: typeof document + typeof parent + typeof localStorage + typeof cookieStore,
    databases: await outcome(async () => (await indexedDB.databases()).map((each) => each.name)),
    caches: await outcome(() => caches.keys()),
  };
}
"""

WORKER = """
import(URL.createObjectURL(new Blob([SOURCE], { type: "text/javascript" })))
  .then((module) => module.probe()).then((found) => postMessage(JSON.stringify(found)));
"""

GUEST = """
import asyncio, sys, js
from pyodide.ffi import to_js
options = to_js({"type": "text/javascript"}, dict_converter=js.Object.fromEntries)
worker = js.Worker.new(js.URL.createObjectURL(js.Blob.new(to_js([sys.stdin.read()]), options)))
async def answer():
    future = asyncio.get_running_loop().create_future()
    worker.onmessage = lambda event: future.set_result(event.data)
    return await future
print(asyncio.run(answer()))
"""

DIRECT_GUEST = """
import asyncio, contextlib, sys, js
async def attempt():
    with contextlib.suppress(Exception):  # a browser may refuse at once, or later
        js.WebSocket.new(f"ws://{sys.argv[1]}/websocket")
    await js.fetch(f"http://{sys.argv[1]}/fetch")
asyncio.run(attempt())
"""


def as_worker(probes):
    return WORKER.replace("SOURCE", json.dumps(probes))


def unconfined(page, probes):
    script = """(source) => new Promise((resolve) => {
        new Worker(URL.createObjectURL(new Blob([source]))).onmessage = ({ data }) => resolve(data);
    })"""
    return json.loads(page.evaluate(script, as_worker(probes)))


def confined(run, probes):
    result = run(GUEST, stdin=as_worker(probes))
    assert result["status"] == "ok", result["stderr"]
    return json.loads(result["stdout"])


def test_no_request_reaches_a_server(page, run, decoy):
    probes = NETWORK_PROBES.replace("DECOY", decoy.address)
    tried = confined(run, probes)
    assert re.search("Failed to fetch|NetworkError", run(DIRECT_GUEST, args=[decoy.address])["stderr"])
    assert decoy.paths == []
    assert unconfined(page, probes) == tried
    assert set(decoy.paths) == set(tried)


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_it_is_the_policy_that_stops_the_requests(tab, site, request, decoy):
    """Chromium has rules of its own for loopback, which could otherwise pass the test above."""
    site.edits["/frame.js"] = {
        "default-src 'none'; script-src": "default-src *; script-src *",
        "worker-src": "worker-src data:",
    }
    tried = confined(request.getfixturevalue("run"), NETWORK_PROBES.replace("DECOY", decoy.address))
    assert set(decoy.paths) == set(tried)


def test_the_pages_storage_is_out_of_reach(page, run):
    page.evaluate("""async () => {
        document.cookie = "secret=1";
        await caches.open("secret");
        await new Promise((done) => { indexedDB.open("secret").onsuccess = done; });
    }""")
    control = unconfined(page, STORAGE_PROBES)
    assert control["databases"] == control["caches"] == ["secret"]
    found = confined(run, STORAGE_PROBES)
    assert found == {"origin": "null", "page": "undefined" * 4, "databases": None, "caches": None}
