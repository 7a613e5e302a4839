// node main.mjs PLAN: runs one interpreter, and exits with its code or signal. PLAN is JSON; see the type
// `Plan` in interpreter.mjs.
//
// The interpreter has a thread of its own, because Node delivers signals only to an idle main thread.

import { fs, os, threads } from "./node.mjs";
import { CAUGHT_UP, INTERRUPTED } from "./signals.mjs";

// More than the guest's own stack can use up, so that deep recursion is Python's RecursionError.
const STACK_MEBIBYTES = 256;
const FAULT = 125;

const interrupt = new Int32Array(new SharedArrayBuffer(8));

/** @param {number} flag */
function raiseFlag(flag) {
  Atomics.store(interrupt, flag, 1);
  Atomics.notify(interrupt, flag);
}

function onInterrupt() {
  raiseFlag(INTERRUPTED);
}

/** Node runs the listeners of pending signals before any immediate. */
function catchUp() {
  setImmediate(raiseFlag, CAUGHT_UP);
}

/** @param {import("./signals.mjs").Ended["how"]} how */
function end(how) {
  if ("code" in how) process.exit(how.code);
  // Node handles or ignores some signals. Removing a signal's last listener restores its default action.
  const name = Object.entries(os.constants.signals).find(([, number]) => number === how.signal)?.[0];
  if (name && name !== "SIGKILL" && name !== "SIGSTOP")
    process.on(name, onInterrupt).removeAllListeners(name);
  process.kill(process.pid, how.signal);
  process.exit(128 + how.signal);
}

/** @param {Error} error */
function fail(error) {
  fs.writeSync(2, `hutch: the wasm host failed: ${error.message}\n`);
  process.exit(FAULT);
}

// The guest's own umask is applied in path_calls.mjs: a worker may not set the process's.
process.umask(0);
process.on("SIGINT", onInterrupt);
new threads.Worker(new URL("interpreter.mjs", import.meta.url), {
  workerData: { plan: JSON.parse(process.argv[2]), interrupt },
  resourceLimits: { stackSizeMb: STACK_MEBIBYTES },
  // Otherwise Node opens its own streams on the guest's pipes, and makes them non-blocking.
  stdout: true,
  stderr: true,
})
  .on("message", (message) => (message === CAUGHT_UP ? catchUp() : end(message)))
  .on("error", fail);
