// Loads Pyodide from the bytes it is handed and runs one job. The guest can change this worker, so nothing here is a
// security measure.

const PAGE = 65536;
// Pyodide asks for its files by URL. These are answered from memory, and no server has this name.
const INDEX_URL = "https://pyodide.invalid/";

/** @typedef {import("../options.js").Job} GuestJob */
/** @typedef {import("pyodide").PyodideAPI} Pyodide */

/** @param {ArrayBuffer} source */
const importBytes = (source) => import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));

/** @returns {Promise<any>} */
const nextMessage = () =>
  new Promise((resolve) => addEventListener("message", ({ data }) => resolve(data), { once: true }));

/** @param {Record<string, ArrayBuffer>} assets @returns {Promise<Pyodide>} */
async function load(assets) {
  // Pyodide would only log this, and then wait for ever.
  if (!WebAssembly.validate(assets.wasm))
    throw new Error("pyodide.asm.wasm is damaged, or too new for this browser");
  const realFetch = fetch;
  self.fetch = async (url) =>
    new Response(String(url).endsWith(".wasm") ? assets.wasm : assets.stdlib, {
      headers: { "Content-Type": "application/wasm" },
    });
  const [loader, runtime] = await Promise.all([importBytes(assets.loader), importBytes(assets.runtime)]);
  const pyodide = await loader.loadPyodide({
    indexURL: INDEX_URL,
    // A guest that is stopped gets no chance to flush, so nothing may wait in a buffer.
    env: { PYTHONUNBUFFERED: "1" },
    createPyodideModule: runtime.default,
    lockFileContents: new TextDecoder().decode(assets.lock),
  });
  self.fetch = realFetch;
  return pyodide;
}

/** Makes the interpreter's memory refuse to grow past the limit. @param {number} maxBytes */
function capMemory(maxBytes) {
  const seen = { refused: false };
  const grow = WebAssembly.Memory.prototype.grow;
  /** @this {WebAssembly.Memory} @param {number} pages */
  function cappedGrow(pages) {
    const count = pages >>> 0;
    if (this.buffer.byteLength + count * PAGE <= maxBytes) return grow.call(this, count);
    seen.refused = true;
    throw new RangeError("over the memory limit");
  }
  Object.defineProperty(WebAssembly.Memory.prototype, "grow", {
    value: cappedGrow,
    writable: false,
    configurable: false,
  });
  return seen;
}

/** Returns the function that sends a display. @param {Pyodide} pyodide @param {GuestJob} job */
function connectStreams(pyodide, job) {
  let unread = job.stdin;
  let roomBytes = job.outputBytes;
  /** @param {Uint8Array} into */
  const read = (into) => {
    const taken = unread.subarray(0, into.length);
    into.set(taken);
    unread = unread.subarray(taken.length);
    return taken.length;
  };
  /** @param {string} stream */
  const writer = (stream) => ({
    write: (/** @type {Uint8Array} */ bytes) => {
      // Send at most one byte over the limit: that is enough for the supervisor to end the run.
      if (roomBytes >= 0 && bytes.length > 0) postMessage({ stream, bytes: bytes.slice(0, roomBytes + 1) });
      roomBytes -= bytes.length;
      return bytes.length;
    },
  });
  pyodide.setStdin({ read });
  pyodide.setStdout(writer("stdout"));
  pyodide.setStderr(writer("stderr"));
  return (/** @type {string} */ json) => writer("display").write(new TextEncoder().encode(json));
}

/** @param {Pyodide} pyodide @param {any} runner @param {GuestJob} job */
async function perform(pyodide, runner, job) {
  const memory = capMemory(job.memoryBytes);
  runner.set("show", connectStreams(pyodide, job));
  /** @param {any} outcome */
  const report = (outcome) => {
    const peak = /** @type {any} */ (pyodide)._module.HEAPU8.length;
    postMessage({
      exit: { ...outcome.toJs({ dict_converter: Object.fromEntries }), peak, refusedMemory: memory.refused },
    });
  };
  runner.set("job", pyodide.toPy(job));
  runner.set("report", report);
  // The asynchronous entry lets `asyncio.run` block, in browsers that can switch stacks.
  await pyodide.runPythonAsync("run(job, show, report)", { globals: runner });
}

async function serve() {
  const assets = await nextMessage();
  const pyodide = await load(assets);
  const runner = pyodide.toPy({});
  pyodide.runPython(new TextDecoder().decode(assets.runner), { globals: runner, filename: "<hutch>" });
  postMessage({ python: pyodide.runPython("sys.version.split()[0]", { globals: runner }) });
  await perform(pyodide, runner, await nextMessage());
}

// Before the job this is a failure to start; after it, the supervisor treats it as a crash.
serve().catch((error) => postMessage({ failure: String(error) }));
