// Stands between the guest and the caller. All that a guest sends is checked, capped and batched here.
// A browser loads this module from a blob, so it can import no other.

const BATCH_MS = 30;
const MAX_PIECES = 64;
const MAX_FILES = 1000;
const MAX_DISPLAYS = 1000;
const MAX_JSON_DEPTH = 100;
const MAX_PATH_LENGTH = 4096;
const MAX_ERROR_LENGTH = 65536;

/** @param {Uint8Array} bytes */
function base64(bytes) {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192)
    binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(binary);
}

/** @param {unknown} path */
function staysInside(path) {
  if (typeof path !== "string" || path.length > MAX_PATH_LENGTH || path.includes("\0")) return false;
  return path.split("/").every((name) => name !== "" && name !== "." && name !== "..");
}

/** @param {any} error */
function checkedError(error) {
  const fields = ["type", "message", "traceback"];
  if (!fields.every((name) => typeof error?.[name] === "string")) return null;
  return Object.fromEntries(fields.map((name) => [name, error[name].slice(0, MAX_ERROR_LENGTH)]));
}

/** @param {unknown} claimed @param {number} roomBytes */
function checkedFiles(claimed, roomBytes) {
  const all = Array.isArray(claimed) ? claimed : [];
  const kept = [];
  for (const file of all.slice(0, MAX_FILES)) {
    const [path, data] = Array.isArray(file) ? file : [];
    if (!staysInside(path) || !(data instanceof Uint8Array) || data.length > roomBytes) continue;
    roomBytes -= data.length;
    kept.push([path, base64(data)]);
  }
  return { files: Object.fromEntries(kept), truncated: kept.length < all.length };
}

/** @param {unknown} value @param {number} levels @returns {boolean} */
function isShallow(value, levels) {
  if (typeof value !== "object" || value === null) return true;
  return levels > 0 && Object.values(value).every((item) => isShallow(item, levels - 1));
}

/** A mapping from MIME type to data, or null if `json` does not hold one. @param {Uint8Array} json */
function checkedBundle(json) {
  try {
    const bundle = JSON.parse(new TextDecoder().decode(json));
    /** @param {[string, unknown]} entry */
    const suitsItsType = ([mime, data]) =>
      mime.endsWith("json") ? isShallow(data, MAX_JSON_DEPTH) : typeof data === "string";
    return "text/plain" in bundle && Object.entries(bundle).every(suitsItsType) ? bundle : null;
  } catch {
    return null;
  }
}

/** One of the guest's two streams: its exact bytes, and its text so far. */
class Capture {
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #bytes = new Uint8Array(4096);
  #length = 0;

  /** Returns the text that these bytes complete. @param {Uint8Array} data */
  add(data) {
    if (this.#length + data.length > this.#bytes.length) {
      const larger = new Uint8Array(2 * (this.#length + data.length));
      larger.set(this.#bytes);
      this.#bytes = larger;
    }
    this.#bytes.set(data, this.#length);
    this.#length += data.length;
    return this.#decoder.decode(data, { stream: true });
  }

  rest() {
    return this.#decoder.decode();
  }

  base64IfInvalid() {
    const bytes = this.#bytes.subarray(0, this.#length);
    try {
      new TextDecoder("utf-8", { fatal: true }).decode(bytes);
      return null;
    } catch {
      return base64(bytes);
    }
  }
}

export class Supervisor {
  #captures = new Map([
    ["stdout", new Capture()],
    ["stderr", new Capture()],
  ]);
  /** @type {[stream: string, textOrBundle: any][]} */
  #pending = [];
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #batchTimer;
  /** @type {{outputBytes: number} | null} */
  #job = null;
  #roomBytes = 0;
  #displays = 0;
  #ended = false;

  /**
   * @param {(message: any) => void} report Sends a message to the caller.
   * @param {{postMessage(job: any): void, terminate(): void}} guest
   */
  constructor(report, guest) {
    this.report = report;
    this.guest = guest;
  }

  /** @param {any} message */
  fromCaller({ job, stop }) {
    if (!job) return this.#end({ status: stop });
    this.#job = job;
    this.#roomBytes = job.outputBytes;
    // An interpreter that was started in advance may have died since.
    if (this.#ended) this.report({ output: [], ending: { status: "crashed" } });
    else this.guest.postMessage(job);
  }

  /** @param {any} message */
  fromGuest(message) {
    if (this.#ended) return;
    // Until it has a job, the guest's worker has run only our code.
    if (!this.#job) this.report(message);
    else if (message?.exit) this.#exited(message.exit, this.#job.outputBytes);
    else this.#output(message?.stream, message?.bytes);
  }

  /** @param {string} reason @param {string} [status] */
  guestDied(reason, status = "crashed") {
    if (this.#job) return this.#end({ status });
    this.#ended = true;
    this.report({ failure: reason });
  }

  /** @param {string} stream @param {unknown} bytes */
  #output(stream, bytes) {
    const capture = this.#captures.get(stream);
    if (!(capture || stream === "display") || !(bytes instanceof Uint8Array) || bytes.length === 0)
      return this.#end({ status: "crashed" });
    if (capture) this.#queueText(stream, capture.add(bytes.subarray(0, this.#roomBytes)));
    this.#roomBytes -= bytes.length;
    if (this.#roomBytes < 0) this.#end({ status: "output_limit", truncated: true });
    else if (!capture) this.#display(bytes);
  }

  /** @param {Uint8Array} json */
  #display(json) {
    if (++this.#displays > MAX_DISPLAYS) return;
    const bundle = checkedBundle(json);
    if (bundle) this.#queue("display", bundle);
    else this.#end({ status: "crashed" });
  }

  /** @param {string} stream @param {string} text */
  #queueText(stream, text) {
    if (text === "") return;
    // Past MAX_PIECES, merge pieces even if that reorders the two streams, so that the page stays responsive.
    const candidates = this.#pending.slice(this.#pending.length < MAX_PIECES ? -1 : -2);
    const piece = candidates.findLast(([name]) => name === stream || name === "display");
    if (piece?.[0] === stream) piece[1] += text;
    else this.#queue(stream, text);
  }

  /** @param {string} stream @param {unknown} content */
  #queue(stream, content) {
    if (this.#pending.length === 0)
      this.#batchTimer = setTimeout(() => this.report({ output: this.#pending.splice(0) }), BATCH_MS);
    this.#pending.push([stream, content]);
  }

  /** @param {any} exit @param {number} fileBytes */
  #exited(exit, fileBytes) {
    if (!Number.isInteger(exit.code)) return this.#end({ status: "crashed" });
    const code = exit.code & 0xff;
    const error = checkedError(exit.error);
    const starved = exit.refusedMemory === true && error?.type === "MemoryError";
    const outcome = starved ? { status: "memory_limit" } : { status: code ? "error" : "ok", exit_code: code };
    const peak = Number.isSafeInteger(exit.peak) ? exit.peak : undefined;
    this.#end({ ...outcome, error, peak, ...checkedFiles(exit.files, fileBytes) });
  }

  /** @param {Record<string, unknown>} ending */
  #end(ending) {
    if (this.#ended) return;
    this.#ended = true;
    this.guest.terminate();
    for (const [stream, capture] of this.#captures) {
      this.#queueText(stream, capture.rest());
      const exact = capture.base64IfInvalid();
      if (exact) ending[`${stream}_base64`] = exact;
    }
    if (this.#displays > MAX_DISPLAYS) ending.truncated = true;
    clearTimeout(this.#batchTimer);
    this.report({ output: this.#pending.splice(0), ending });
  }
}
