// Instantiates Pyodide's WebAssembly module, with every import supplied by hutch.
//
// Pyodide's own JavaScript is never loaded. A WebAssembly module can do only what its imports do, and this
// one gets files in the granted folders, inherited descriptors, clocks and random bytes. Every other import,
// the whole JavaScript bridge among them, ends the guest.

import { Clock } from "./clock.mjs";
import { Errno, linuxStyle, wasiStyle } from "./errno.mjs";
import { Grants } from "./grants.mjs";
import { Heap } from "./heap.mjs";
import { fs } from "./node.mjs";
import { PathCalls } from "./path_calls.mjs";
import { Ended, Signals } from "./signals.mjs";
import { StreamCalls } from "./stream_calls.mjs";
import { Descriptors } from "./streams.mjs";

/** @typedef {import("./errno.mjs").Calls} Calls */

/**
 * All that a guest is given.
 * @typedef {object} Capabilities
 * @property {import("./grants.mjs").Grant[]} grants
 * @property {number[]} descriptors
 * @property {string} cwd
 */

const MAX_HEAP_BYTES = 2 ** 32 - 65536;
const GROWTH_BYTES = 16 << 20;
const SIGSYS = 31;
const EAI_NONAME = -2;
const SOCKET_CALLS =
  "socket accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmsg sendmsg sendto";

/** Calls that fail with an error and do not end the guest, since ordinary programs make them. @returns {Calls} */
function refusals() {
  const unsupported = () => {
    throw new Errno("ENOTSUP");
  };
  const sockets = SOCKET_CALLS.split(" ").map((name) => [`__syscall_${name}`, unsupported]);
  return {
    ...linuxStyle({ ...Object.fromEntries(sockets), __syscall_mknodat: unsupported }),
    ...linuxStyle({ _emscripten_system: (command) => (command ? unsupported() : 0) }),
    getaddrinfo: () => EAI_NONAME,
    getnameinfo: () => EAI_NONAME,
    getprotobyname: () => 0,
    _emscripten_lookup_name: () => 0,
    _dlopen_js: () => 0,
    _dlsym_js: () => 0,
    // A constructor asks for a table of JavaScript objects. Nothing is ever put in it.
    __hiwire_deduplicate_new: () => null,
    // Pyodide offers each of these calls to its own sockets first; these answers decline.
    _maybe_connect_async: () => null,
    _maybe_poll_async: () => null,
    _maybe_recvfrom_async: () => null,
    _maybe_sendto_async: () => null,
    _try_fcntl64: () => 0,
    _try_shutdown: () => 0,
  };
}

/** @param {Heap} heap @param {number} wanted */
function growHeap(heap, wanted) {
  // Pages cost nothing until they are touched, and each growth makes the engine do work.
  for (const bytes of [Math.min(MAX_HEAP_BYTES, Math.max(wanted + GROWTH_BYTES, wanted * 1.25)), wanted]) {
    try {
      heap.growTo(bytes);
      return Number(heap.size >= wanted);
    } catch {}
  }
  return 0;
}

/** @param {Heap} heap @returns {Calls} */
function basics(heap) {
  const entropy = fs.openSync("/dev/urandom", "r");
  /** @type {Function[]} */
  const functions = [];
  return {
    ...wasiStyle({
      random_get: (into, length) => {
        const buffer = heap.bytes(into, length);
        for (let done = 0; done < buffer.length; ) done += fs.readSync(entropy, buffer.subarray(done));
      },
      // Variables are set afterwards, so that none is in the snapshot.
      environ_sizes_get: (count, bytes) => {
        heap.setInt32(count, 0);
        heap.setInt32(bytes, 0);
      },
      environ_get: () => 0,
    }),
    emscripten_get_heap_max: () => MAX_HEAP_BYTES,
    emscripten_resize_heap: (wanted) => growHeap(heap, wanted >>> 0),
    // CPython calls C functions with more arguments than some declare, which only a call from JavaScript allows.
    _PyEM_TrampolineCall_JS: (index, a, b, c) => {
      functions[index] ??= heap.exports.__indirect_function_table.get(index);
      return functions[index](a, b, c);
    },
    _Py_emscripten_runtime: () => heap.allocateText("hutch"),
    _emscripten_get_progname: (into, capacity) => heap.setText(into, capacity, "python"),
    __syscall_getuid32_js: () => process.getuid?.(),
  };
}

/** @param {string} name */
function forbidden(name) {
  return () => {
    fs.writeSync(2, `hutch: the guest called ${name}, which is not available under wasm isolation\n`);
    throw new Ended({ signal: SIGSYS });
  };
}

/** @param {WebAssembly.Module} module @param {Calls} calls */
function importsFor(module, calls) {
  /** @type {Record<string, WebAssembly.ModuleImports>} */
  const imports = {};
  for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
    imports[from] ??= {};
    if (kind === "function") imports[from][name] = Object.hasOwn(calls, name) ? calls[name] : forbidden(name);
    // The rest are addresses of JavaScript functions for shared libraries to call. They stay null.
    else imports[from][name] = new WebAssembly.Global({ value: "i32", mutable: true }, 0);
  }
  return imports;
}

/**
 * Makes an instance, without running any of its code.
 * @param {string} wasmPath
 * @param {Capabilities} capabilities
 * @param {Int32Array} interrupt
 */
export function instantiate(wasmPath, capabilities, interrupt) {
  const heap = new Heap();
  const descriptors = new Descriptors(capabilities.descriptors);
  const signals = new Signals(heap, interrupt);
  const calls = {
    ...basics(heap),
    ...refusals(),
    ...signals.imports(),
    ...new Clock(heap).imports(),
    ...new StreamCalls(heap, descriptors, signals).imports(),
    ...new PathCalls(heap, descriptors, new Grants(capabilities.grants), capabilities.cwd).imports(),
  };
  const module = new WebAssembly.Module(fs.readFileSync(wasmPath));
  heap.exports = new WebAssembly.Instance(module, importsFor(module, calls)).exports;
  return heap;
}
