// The interpreter's thread: starts or restores Python, runs one piece of code, and says how that ended.

import { startCpuClock } from "./clock.mjs";
import { instantiate } from "./machine.mjs";
import { fs, threads } from "./node.mjs";
import { Ended } from "./signals.mjs";
import { restore, save } from "./snapshot.mjs";

/**
 * @typedef {object} Steps
 * @property {string} wasm The host path of pyodide.asm.wasm.
 * @property {string} home The guest path of the folder that holds lib/pythonX.Y.
 * @property {string} code
 * @property {string[]} [argv]
 * @property {string} [restore] A snapshot to start from, unless a variable needs a new interpreter.
 * @property {string} [save] Where to write a snapshot once the code has run.
 */
/** @typedef {Steps & import("./machine.mjs").Capabilities} Plan */
/** @typedef {import("./heap.mjs").Heap} Heap */

const SIGSEGV = 11;
const FLUSH_FAILED = 120;
// src/wasm/wasm.c adds this to the guest's variables, so that NODE_OPTIONS or LD_PRELOAD cannot affect Node.
const VARIABLE_PREFIX = "GUEST_";
const IN_EVERY_SNAPSHOT = ["PYTHONUTF8=1", "PYTHONDONTWRITEBYTECODE=1"];

const variables = Object.entries(process.env)
  .filter(([name]) => name.startsWith(VARIABLE_PREFIX))
  .map(([name, value]) => `${name.slice(VARIABLE_PREFIX.length)}=${value}`);

/** @param {string} variable */
const actsAtStart = (variable) => variable.startsWith("PYTHON") && !IN_EVERY_SNAPSHOT.includes(variable);

/** @param {Heap} heap @param {string[]} list */
function setVariables(heap, list) {
  for (const variable of list) heap.exports.putenv(heap.allocateText(variable));
}

/** @param {Heap} heap @param {Plan} plan */
function boot(heap, plan) {
  const { exports } = heap;
  exports.__wasm_call_ctors();
  setVariables(heap, [...IN_EVERY_SNAPSHOT, ...variables, `PYTHONHOME=${plan.home}`]);
  exports.Py_Initialize();
  exports.clearenv();
}

/** Calls a (function, arguments) and returns (result, exception). @param {Heap} heap @param {number} task */
function perform({ exports: api }, task) {
  const result = api.PyObject_CallObject(api.PyTuple_GetItem(task, 0), api.PyTuple_GetItem(task, 1));
  const outcome = [result, api.PyErr_GetRaisedException()];
  const pair = api.PyTuple_New(2);
  for (const [index, object] of outcome.entries())
    api.PyTuple_SetItem(pair, index, object || api.Py_GetConstant(0));
  return pair;
}

/**
 * The wasm version of `drive` in guest/native/module.c. It calls each function that the agent's generator in
 * `sys._steps` yields, so that the program's stack has no agent frames. It handles only guest addresses.
 * @param {Heap} heap
 */
function drive(heap) {
  const api = heap.exports;
  const name = heap.allocateText("_steps");
  const send = api.PySys_GetObject(name);
  if (!send) return;
  api.Py_IncRef(send);
  api.PySys_SetObject(name, 0);
  for (let answer = api.Py_GetConstant(0); answer; ) {
    const task = api.PyObject_CallOneArg(send, answer);
    api.Py_DecRef(answer);
    answer = task && perform(heap, task);
    api.Py_DecRef(task);
  }
  // Given SystemExit, this shuts Python down and exits.
  api.PyErr_Print();
  throw new Ended({ code: 1 });
}

/** @param {Heap} heap @param {Plan} plan */
function run(heap, plan) {
  const { exports } = heap;
  setVariables(heap, variables);
  // This makes the interpreter ask its host for signals as it runs.
  heap.setInt32(exports.Py_EMSCRIPTEN_SIGNAL_HANDLING.value, 1);
  // JSON's strings are Python's too. The code gets its own namespace, so that `__main__` stays blank.
  const [argv, code] = [plan.argv ?? [""], plan.code].map((value) => JSON.stringify(value));
  const source = `__import__("sys").argv[:] = ${argv}; exec(${code}, {})`;
  const failed = exports.PyRun_SimpleString(heap.allocateText(source)) !== 0;
  if (plan.save && !failed) save(heap, plan.save);
  startCpuClock();
  drive(heap);
  const flushed = exports.Py_FinalizeEx() === 0;
  return { code: failed ? 1 : flushed ? 0 : FLUSH_FAILED };
}

/** @param {Plan} plan @param {Int32Array} interrupt @returns {Ended["how"]} */
function runInterpreter(plan, interrupt) {
  const heap = instantiate(plan.wasm, plan, interrupt);
  const snapshot = variables.some(actsAtStart) ? undefined : plan.restore;
  if (snapshot) restore(heap, snapshot);
  try {
    if (!snapshot) boot(heap, plan);
    return run(heap, plan);
  } catch (error) {
    if (error instanceof Ended) return error.how;
    // A trap, or a bad address given to the host: report it as a segmentation fault.
    fs.writeSync(
      2,
      `hutch: the interpreter crashed: ${error instanceof Error ? error.message : "bad address"}\n`,
    );
    return { signal: SIGSEGV };
  }
}

threads.parentPort?.postMessage(runInterpreter(threads.workerData.plan, threads.workerData.interrupt));
