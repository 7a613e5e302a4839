// Run untrusted Python in a browser or under Deno. The interface is in hutch.d.ts.

import { Cell, chooseLauncher } from "./cell.js";
import { checkCallbacks, parseJob } from "./options.js";
import { LIMIT_OF_STATUS } from "./table.js";

export { HutchError, OptionError, UnavailableError } from "./errors.js";

/** @typedef {import("./hutch.d.ts").Result} Result */
/** @typedef {import("./hutch.d.ts").Status} Status */
/** @typedef {import("./hutch.d.ts").RunOptions} RunOptions */
/** @typedef {Partial<Result> & {status: Status, peak?: number}} Ending */

// How long the supervisor gets to hand over the last output of a run that is being stopped.
const GRACE_MS = 1000;

/** @type {Map<string, Cell>} */
const spares = new Map();

/** The interpreter that was started in advance, or else a new one. @param {RunOptions} options */
function spareCell(options) {
  const launcher = chooseLauncher();
  const folder = options.pyodide_url ?? new URL("node_modules/pyodide", import.meta.url);
  const url = new URL(folder, launcher.baseUrl).href.replace(/\/?$/, "/");
  const cell = spares.get(url) ?? new Cell(launcher, url);
  spares.set(url, cell);
  return cell;
}

/**
 * An error in the caller's function must not leave the guest running.
 * @template {unknown[]} Arguments
 * @param {((...args: Arguments) => void) | undefined} callback
 * @param {Arguments} args
 */
function notify(callback, ...args) {
  try {
    callback?.(...args);
  } catch (error) {
    reportError(error);
  }
}

/** @param {Cell} cell @param {RunOptions} options @param {AbortSignal} finished */
function followProgress(cell, options, finished) {
  const tell = () => notify(options.on_progress, { ...cell.progress });
  cell.addEventListener("progress", tell, { signal: finished });
  tell();
}

/** Collects one run's output as it arrives. */
class Transcript {
  /** @type {Pick<Result, "stdout" | "stderr" | "outputs">} */
  fields = { stdout: "", stderr: "", outputs: [] };

  /** @param {RunOptions} options */
  constructor(options) {
    this.options = options;
  }

  /** @param {(["stdout" | "stderr", string] | ["display", import("./hutch.d.ts").Display])[]} pieces */
  add(pieces) {
    for (const [stream, content] of pieces) {
      if (stream === "display") {
        this.fields.outputs.push(content);
        notify(this.options.on_display, content);
      } else {
        this.fields[stream] += content;
        notify(this.options.on_output, stream, content);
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
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  return new Promise((resolve) => {
    /** @param {Status} status */
    const stop = (status) => {
      clearTimeout(timer);
      timer = setTimeout(resolve, GRACE_MS, { status, truncated: true });
      cell.send({ stop: status });
    };
    timer = setTimeout(stop, job.timeoutMs, "timeout");
    cancelled.then(() => stop("cancelled"));
    cell.receive = ({ output = [], ending }) => {
      transcript.add(output);
      if (ending) resolve(ending);
    };
    cell.send({ job });
  }).finally(() => clearTimeout(timer));
}

/**
 * @param {Ending} ending
 * @param {Transcript} transcript
 * @param {number} wallMs
 * @param {Cell} cell
 * @returns {Result}
 */
function resultOf({ status, peak, ...reported }, transcript, wallMs, { layers, python }) {
  const limit = LIMIT_OF_STATUS[status];
  return {
    status,
    exit_code: null,
    signal: null,
    session_ended: false,
    ...transcript.fields,
    truncated: false,
    error: null,
    value: null,
    files: {},
    usage: { wall_ms: wallMs, cpu_ms: null, peak_memory_bytes: peak ?? null },
    limits_hit: limit ? [limit] : [],
    denied: [],
    sandbox: { isolation: "wasm", layers: [...layers], python, image: null, image_digest: null },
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
  const cell = spareCell(options);
  spares.delete(cell.pyodideUrl);
  const finished = new AbortController();
  const cancelled = whenAborted(options.signal, finished.signal);
  const transcript = new Transcript(options);
  try {
    followProgress(cell, options, finished.signal);
    await Promise.race([cancelled, cell.ready]);
    if (options.signal?.aborted) return resultOf({ status: "cancelled" }, transcript, 0, cell);
    notify(options.on_progress, { ...cell.progress, stage: "running" });
    const start = performance.now();
    const ending = await execute(cell, job, transcript, cancelled);
    return resultOf(ending, transcript, performance.now() - start, cell);
  } finally {
    finished.abort();
    cell.close();
  }
}

/** @type {typeof import("./hutch.d.ts").prepare} */
export async function prepare(options = {}) {
  checkCallbacks(options);
  const cell = spareCell(options);
  const finished = new AbortController();
  try {
    followProgress(cell, options, finished.signal);
    await cell.ready;
  } catch (error) {
    if (spares.get(cell.pyodideUrl) === cell) spares.delete(cell.pyodideUrl);
    throw error;
  } finally {
    finished.abort();
  }
}
