// Stands between the guest and the page. All that a guest sends is checked, capped and batched here, on a
// thread of its own, so that a flood of messages cannot stall the page.

const BATCH_MS = 30;
const MAX_PIECES = 64;
const MAX_FILES = 1000;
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

class Supervisor {
  #captures = new Map([
    ["stdout", new Capture()],
    ["stderr", new Capture()],
  ]);
  /** @type {[string, string][]} */
  #pending = [];
  #roomBytes = 0;
  #ended = false;

  /** @param {MessagePort} page @param {Record<string, ArrayBuffer>} assets */
  constructor(page, assets) {
    this.page = page;
    this.guest = new Worker(URL.createObjectURL(new Blob([assets.guest], { type: "text/javascript" })));
    // Until it has a job, the guest's worker has run only our code.
    this.guest.onmessage = ({ data }) => page.postMessage(data);
    this.guest.onerror = (event) => page.postMessage({ failure: event.message ?? "the worker was refused" });
    this.guest.postMessage(assets, Object.values(assets));
    page.onmessage = ({ data }) => (data.job ? this.#begin(data.job) : this.#end({ status: data.stop }));
  }

  /** @param {{outputBytes: number}} job */
  #begin(job) {
    this.#roomBytes = job.outputBytes;
    this.guest.onmessage = ({ data }) => {
      if (this.#ended) return;
      if (data?.exit) this.#exited(data.exit, job.outputBytes);
      else this.#output(data?.stream, data?.bytes);
    };
    this.guest.onerror = () => this.#end({ status: "crashed" });
    this.guest.postMessage(job);
  }

  /** @param {string} stream @param {unknown} bytes */
  #output(stream, bytes) {
    const capture = this.#captures.get(stream);
    if (!capture || !(bytes instanceof Uint8Array) || bytes.length === 0)
      return this.#end({ status: "crashed" });
    this.#queue(stream, capture.add(bytes.subarray(0, this.#roomBytes)));
    this.#roomBytes -= bytes.length;
    if (this.#roomBytes < 0) this.#end({ status: "output_limit", truncated: true });
  }

  /** @param {string} stream @param {string} text */
  #queue(stream, text) {
    if (text === "") return;
    if (this.#pending.length === 0)
      setTimeout(() => this.page.postMessage({ output: this.#pending.splice(0) }), BATCH_MS);
    // Past the cap, the order between the two streams is given up rather than the page's time.
    const candidates = this.#pending.slice(this.#pending.length < MAX_PIECES ? -1 : -2);
    const piece = candidates.find(([name]) => name === stream);
    if (piece) piece[1] += text;
    else this.#pending.push([stream, text]);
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
      this.#queue(stream, capture.rest());
      const exact = capture.base64IfInvalid();
      if (exact) ending[`${stream}_base64`] = exact;
    }
    this.page.postMessage({ output: this.#pending.splice(0), ending });
  }
}

addEventListener("message", ({ data, ports }) => new Supervisor(ports[0], data), { once: true });
