// One single-use interpreter, from its download to its end.

import { denoLauncher } from "./deno/launcher.js";
import { download, forgetDownload } from "./download.js";
import { UnavailableError } from "./errors.js";
import { frameLauncher } from "./frame.js";

const START_DEADLINE_MS = 120_000;

/** @typedef {{send(message: object): void, close(): void}} Connection */
/**
 * One runtime's way to confine an interpreter.
 * @typedef {object} Launcher
 * @property {string[]} layers
 * @property {string} baseUrl What a relative `pyodide_url` starts from.
 * @property {Record<string, URL>} files The launcher's own assets.
 * @property {string} silenceHint What to check if the interpreter never answers.
 * @property {(assets: import("./download.js").Assets, receive: (message: any) => void) => Connection} launch
 *   Starts a supervisor and its guest, and connects to the supervisor.
 */

/** @returns {Launcher} */
export function chooseLauncher() {
  // First, because a library that renders pages on a server may define `document`.
  if ("Deno" in globalThis) return denoLauncher();
  if ("document" in globalThis && "Worker" in globalThis) return frameLauncher();
  throw new UnavailableError(
    "hutch cannot isolate and stop a program in this JavaScript runtime. Use the main thread of a web page, " +
      "or Deno, or send the program to `hutch serve` over HTTP",
  );
}

/** Sends a `progress` event whenever `progress` changes. */
export class Cell extends EventTarget {
  /** @type {import("./hutch.d.ts").Progress} */
  progress = { stage: "downloading", bytes: 0 };
  /** The version of Python, once it is ready. @type {string | null} */
  python = null;
  /** Gets the supervisor's messages. @type {(message: any) => void} */
  receive = () => {};
  /** @type {Connection | null} */
  #connection = null;
  #closed = new AbortController();

  /** @param {Launcher} launcher @param {string} pyodideUrl */
  constructor(launcher, pyodideUrl) {
    super();
    this.layers = launcher.layers;
    this.pyodideUrl = pyodideUrl;
    /** Resolves when Python waits for a job. */
    this.ready = this.#download(launcher).then((assets) => this.#start(launcher, assets));
    this.ready.catch(() => this.close());
  }

  /** @param {Launcher} launcher */
  async #download(launcher) {
    const shared = download(this.pyodideUrl, launcher.files);
    /** @param {"downloading" | "starting"} stage */
    const advance = (stage) => {
      this.progress = { stage, bytes: shared.bytes };
      this.dispatchEvent(new Event("progress"));
    };
    advance("downloading");
    shared.addEventListener("progress", () => advance("downloading"), { signal: this.#closed.signal });
    const assets = await shared.assets;
    advance("starting");
    return assets;
  }

  /** @param {Launcher} launcher @param {import("./download.js").Assets} assets */
  async #start(launcher, assets) {
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    let deadline;
    const { python, failure } = await new Promise((resolve) => {
      const unwanted = () => resolve({ failure: "it is no longer wanted" });
      if (this.#closed.signal.aborted) return unwanted();
      this.#closed.signal.addEventListener("abort", unwanted);
      deadline = setTimeout(resolve, START_DEADLINE_MS, { failure: `no answer. ${launcher.silenceHint}` });
      this.receive = resolve;
      this.#connection = launcher.launch(assets, (message) => this.receive(message));
    }).finally(() => clearTimeout(deadline));
    // A file may have been damaged on its way.
    if (!python && !this.#closed.signal.aborted) forgetDownload(this.pyodideUrl);
    if (!python) throw new UnavailableError(`Pyodide did not start: ${failure}`);
    this.python = python;
  }

  /** @param {object} message */
  send(message) {
    this.#connection?.send(message);
  }

  close() {
    this.#closed.abort();
    this.receive = () => {};
    this.#connection?.close();
    this.#connection = null;
  }
}
