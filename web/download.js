// Fetches all that an interpreter needs, since the guest's side can fetch nothing.

import { UnavailableError } from "./errors.js";

const STALL_SECONDS = 30;

/** @typedef {Record<string, ArrayBuffer>} Assets */

/** @type {Map<string, Download>} */
const downloads = new Map();

/**
 * The length that the body must have, or 0 if that is unknown. Firefox does not always check it.
 * @param {Response} response
 */
function promisedBytes({ type, headers }) {
  // Another origin's Content-Encoding is hidden.
  return type === "cors" || headers.has("Content-Encoding") ? 0 : Number(headers.get("Content-Length"));
}

/** Sends a `progress` event whenever `bytes` grows. */
class Download extends EventTarget {
  bytes = 0;
  #controller = new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #stallTimer;

  /** @param {Record<string, URL>} urls */
  constructor(urls) {
    super();
    this.#restartStallTimer();
    const pairs = Object.entries(urls).map(async ([name, url]) => [name, await this.#fetch(url)]);
    /** @type {Promise<Assets>} */
    this.assets = Promise.all(pairs)
      .then(Object.fromEntries)
      .finally(() => {
        clearTimeout(this.#stallTimer);
        // If one file has failed, the others are of no use.
        this.#controller.abort();
      });
  }

  /** One timer serves all the files, because a browser may hold some requests back until others end. */
  #restartStallTimer() {
    clearTimeout(this.#stallTimer);
    this.#stallTimer = setTimeout(() => this.#controller.abort(), STALL_SECONDS * 1000);
  }

  /** @param {URL} url */
  async #fetch(url) {
    const { signal } = this.#controller;
    try {
      const response = await fetch(url, { signal });
      if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
      const reader = response.body.getReader();
      const chunks = [];
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        signal.throwIfAborted();
        chunks.push(read.value);
        this.bytes += read.value.length;
        this.#restartStallTimer();
        this.dispatchEvent(new Event("progress"));
      }
      const body = await new Blob(chunks).arrayBuffer();
      if (body.byteLength < promisedBytes(response)) throw new Error("the download was cut short");
      return body;
    } catch (cause) {
      const why = signal.aborted
        ? `(nothing arrived for ${STALL_SECONDS} s). Check the connection, and try again`
        : `(${cause}). Serve the files of hutch and of the pyodide npm package, and set pyodide_url to the latter`;
      throw new UnavailableError(`cannot fetch ${url} ${why}`, { cause });
    }
  }
}

/** Makes the next interpreter download its files again. @param {string} pyodideUrl */
export function forgetDownload(pyodideUrl) {
  downloads.delete(pyodideUrl);
}

/**
 * Interpreters share one download. If it fails, the next interpreter starts another.
 * @param {string} pyodideUrl
 * @param {Record<string, URL>} launcherFiles
 */
export function download(pyodideUrl, launcherFiles) {
  const known = downloads.get(pyodideUrl);
  if (known) return known;
  const started = new Download({
    ...launcherFiles,
    guest: new URL("workers/guest.js", import.meta.url),
    runner: new URL("workers/runner.py", import.meta.url),
    loader: new URL("pyodide.mjs", pyodideUrl),
    runtime: new URL("pyodide.asm.mjs", pyodideUrl),
    wasm: new URL("pyodide.asm.wasm", pyodideUrl),
    stdlib: new URL("python_stdlib.zip", pyodideUrl),
    lock: new URL("pyodide-lock.json", pyodideUrl),
  });
  downloads.set(pyodideUrl, started);
  started.assets.catch(() => forgetDownload(pyodideUrl));
  return started;
}
