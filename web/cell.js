// One single-use interpreter: a frame of opaque origin, a supervising worker in it, and the guest's worker in that.

import { UnavailableError } from "./errors.js";

const START_DEADLINE_MS = 120_000;

// The frame runs only this. It never hears from the guest, so it cannot be made to navigate or to add elements.
const FRAME_SCRIPT = `addEventListener("message", ({ data, ports, source }) => {
  if (source !== parent) return;
  const worker = new Worker(URL.createObjectURL(new Blob([data.supervisor], { type: "text/javascript" })));
  worker.postMessage(data, ports);
});`;

// Workers made from blobs inherit this, at any depth. No source in it names a server.
/** @param {string} scriptHash */
const policy = (scriptHash) =>
  `default-src 'none'; script-src 'sha256-${scriptHash}' blob: 'wasm-unsafe-eval'; worker-src blob:; base-uri 'none'; form-action 'none'`;
// The SHA-256 of FRAME_SCRIPT. It is written out because `crypto.subtle` is missing on plain HTTP pages.
const FRAME_SCRIPT_HASH = "QB5bq9xA4Ho4QHlWGcdc2dzjneIaAQ4VJIrVxYEba7Y=";

/** @type {Map<string, Promise<Record<string, ArrayBuffer>>>} */
const downloads = new Map();

/** @param {URL} url */
async function download(url) {
  try {
    const response = await fetch(url);
    if (response.ok) return await response.arrayBuffer();
    throw new Error(`HTTP ${response.status}`);
  } catch (cause) {
    const advice =
      "Serve the files of hutch and of the pyodide npm package, and set pyodide_url to the latter";
    throw new UnavailableError(`cannot fetch ${url} (${cause}). ${advice}`, { cause });
  }
}

/** The page fetches everything, since the frame can fetch nothing. @param {string} pyodideUrl */
async function downloadAll(pyodideUrl) {
  const urls = {
    supervisor: new URL("workers/supervisor.js", import.meta.url),
    guest: new URL("workers/guest.js", import.meta.url),
    runner: new URL("workers/runner.py", import.meta.url),
    loader: new URL("pyodide.mjs", pyodideUrl),
    runtime: new URL("pyodide.asm.mjs", pyodideUrl),
    wasm: new URL("pyodide.asm.wasm", pyodideUrl),
    stdlib: new URL("python_stdlib.zip", pyodideUrl),
    lock: new URL("pyodide-lock.json", pyodideUrl),
  };
  const pairs = Object.entries(urls).map(async ([name, url]) => [name, await download(url)]);
  return Object.fromEntries(await Promise.all(pairs));
}

/** @param {string} pyodideUrl */
function assetsFor(pyodideUrl) {
  const assets = downloads.get(pyodideUrl) ?? downloadAll(pyodideUrl);
  downloads.set(pyodideUrl, assets);
  assets.catch(() => downloads.delete(pyodideUrl));
  return assets;
}

export class Cell {
  #frame = document.createElement("iframe");
  #channel = new MessageChannel();
  #closed = false;
  #deadline = 0;

  /** @param {string} pyodideUrl */
  constructor(pyodideUrl) {
    /** Speaks to the supervising worker. */
    this.port = this.#channel.port1;
    /** The version of Python, once it waits for a job. */
    this.ready = this.#start(pyodideUrl);
    this.ready.catch(() => this.close());
  }

  /** @param {string} pyodideUrl @returns {Promise<string>} */
  async #start(pyodideUrl) {
    const assets = await assetsFor(pyodideUrl);
    return new Promise((resolve, reject) => {
      /** @param {string} reason */
      const fail = (reason) => reject(new UnavailableError(`Pyodide did not start: ${reason}`));
      if (this.#closed) return fail("it is no longer wanted");
      this.#deadline = setTimeout(
        fail,
        START_DEADLINE_MS,
        "no answer. Does this page's own policy forbid it?",
      );
      this.port.onmessage = ({ data }) => {
        clearTimeout(this.#deadline);
        data.python ? resolve(data.python) : fail(data.failure);
      };
      this.#attach(assets);
    });
  }

  /** @param {Record<string, ArrayBuffer>} assets */
  #attach(assets) {
    const frame = this.#frame;
    // Without allow-same-origin the origin is opaque: no DOM, cookies or storage of the page's or anyone's.
    frame.sandbox.add("allow-scripts");
    frame.style.display = "none";
    frame.srcdoc = `<meta http-equiv="Content-Security-Policy" content="${policy(FRAME_SCRIPT_HASH)}"><script>${FRAME_SCRIPT}</script>`;
    frame.addEventListener(
      "load",
      () => frame.contentWindow?.postMessage(assets, "*", [this.#channel.port2]),
      { once: true },
    );
    // Not in the body, which an application may redraw.
    document.documentElement.append(frame);
  }

  /** Removing the frame ends every worker beneath it. */
  close() {
    this.#closed = true;
    clearTimeout(this.#deadline);
    this.port.close();
    this.#frame.remove();
  }
}
