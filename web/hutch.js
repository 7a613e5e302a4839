// Run untrusted Python in a browser. The interface is in hutch.d.ts.

import { Cell } from "./cell.js";
import { parseJob } from "./options.js";

export { HutchError, OptionError, UnavailableError } from "./errors.js";

/** @typedef {import("./hutch.d.ts").Result} Result */
/** @typedef {import("./hutch.d.ts").Status} Status */
/** @typedef {import("./hutch.d.ts").RunOptions} RunOptions */
/** @typedef {"stdout" | "stderr"} StreamName */
/** @typedef {Partial<Result> & {status: Status, peak?: number}} Ending */

const LAYERS = ["wasm", "worker", "opaque_origin", "csp"];
/** @type {Partial<Record<Status, Result["limits_hit"]>>} */
const LIMITS = { timeout: ["timeout"], memory_limit: ["memory"], output_limit: ["output"] };
// How long the supervising worker gets to hand over the last output of a run that is being stopped.
const GRACE_MS = 1000;

/** @type {Map<string, Cell>} */
const spares = new Map();

/** @param {import("./hutch.d.ts").PrepareOptions} options */
function pyodideUrlOf(options) {
  const url = new URL(
    options.pyodide_url ?? new URL("node_modules/pyodide", import.meta.url),
    document.baseURI,
  );
  return url.href.replace(/\/?$/, "/");
}

/** Collects one run's output as it arrives. */
class Transcript {
  text = { stdout: "", stderr: "" };

  /** @param {RunOptions["on_output"]} listener */
  constructor(listener) {
    this.listener = listener;
  }

  /** @param {[StreamName, string][]} pieces */
  add(pieces) {
    for (const [stream, text] of pieces) {
      this.text[stream] += text;
      try {
        this.listener?.(stream, text);
      } catch (error) {
        // The caller's mistake must not leave the guest running.
        reportError(error);
      }
    }
  }
}

/**
 * Gives a ready cell its job, and keeps the deadline here, where the guest cannot delay it.
 * @param {Cell} cell
 * @param {import("./options.js").Job} job
 * @param {Transcript} transcript
 * @param {Promise<void>} cancelled
 * @returns {Promise<Ending>}
 */
function execute(cell, job, transcript, cancelled) {
  return new Promise((resolve) => {
    /** @param {Status} status */
    const stop = (status) => {
      cell.port.postMessage({ stop: status });
      setTimeout(resolve, GRACE_MS, { status, truncated: true });
    };
    const deadline = setTimeout(stop, job.timeoutMs, "timeout");
    cancelled.then(() => stop("cancelled"));
    cell.port.onmessage = ({ data }) => {
      transcript.add(data.output);
      if (!data.ending) return;
      clearTimeout(deadline);
      resolve(data.ending);
    };
    cell.port.postMessage({ job });
  });
}

/**
 * @param {Ending} ending
 * @param {Transcript} transcript
 * @param {number} wallMs
 * @param {string | null} python
 * @returns {Result}
 */
function resultOf({ status, peak, ...reported }, transcript, wallMs, python) {
  return {
    status,
    exit_code: null,
    signal: null,
    session_ended: false,
    ...transcript.text,
    truncated: false,
    error: null,
    value: null,
    outputs: [],
    files: {},
    usage: { wall_ms: wallMs, cpu_ms: null, peak_memory_bytes: peak ?? null },
    limits_hit: [...(LIMITS[status] ?? [])],
    denied: [],
    sandbox: { isolation: "wasm", layers: [...LAYERS], python, image: null, image_digest: null },
    ...reported,
  };
}

/** @param {AbortSignal | undefined} signal @param {AbortSignal} finished @returns {Promise<void>} */
function whenAborted(signal, finished) {
  return new Promise((resolve) => {
    if (signal?.aborted) resolve();
    signal?.addEventListener("abort", () => resolve(), { signal: finished });
  });
}

/** @type {typeof import("./hutch.d.ts").run} */
export async function run(code, options = {}) {
  const job = parseJob(code, options);
  const url = pyodideUrlOf(options);
  const cell = spares.get(url) ?? new Cell(url);
  spares.delete(url);
  const finished = new AbortController();
  const cancelled = whenAborted(options.signal, finished.signal);
  const transcript = new Transcript(options.on_output);
  try {
    const python = await Promise.race([cancelled, cell.ready]);
    if (!python) return resultOf({ status: "cancelled" }, transcript, 0, null);
    const start = performance.now();
    const ending = await execute(cell, job, transcript, cancelled);
    return resultOf(ending, transcript, performance.now() - start, python);
  } finally {
    finished.abort();
    cell.close();
  }
}

/** @type {typeof import("./hutch.d.ts").prepare} */
export async function prepare(options = {}) {
  const url = pyodideUrlOf(options);
  const cell = spares.get(url) ?? new Cell(url);
  spares.set(url, cell);
  try {
    await cell.ready;
  } catch (error) {
    if (spares.get(url) === cell) spares.delete(url);
    throw error;
  }
}
