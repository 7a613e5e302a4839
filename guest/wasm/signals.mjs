// Signals, timers, waiting and the guest's end.

import { Errno } from "./errno.mjs";
import { threads } from "./node.mjs";

const [SIGINT, SIGABRT] = [2, 6];
const LAST_SIGNAL = 31;
const TIMER_SIGNALS = [14, 26, 27];

/** Flags in the array that is shared with the main thread. */
export const [INTERRUPTED, CAUGHT_UP] = [0, 1];

/** Unwinds the guest's stack when it ends. */
export class Ended {
  /** @param {{code: number} | {signal: number}} how */
  constructor(how) {
    this.how = how;
  }
}

export class Signals {
  /** All three interval timers count wall-clock time, in milliseconds. */
  #timers = TIMER_SIGNALS.map((signal) => ({ signal, due: Infinity, interval: 0 }));
  #anyTimer = false;
  #dying = false;

  /**
   * @param {import("./heap.mjs").Heap} heap
   * @param {Int32Array} interrupt Shared with the main thread, which receives SIGINT.
   */
  constructor(heap, interrupt) {
    this.heap = heap;
    this.interrupt = interrupt;
  }

  /** Delivers pending signals to the guest's C library, which runs the handler or ends the guest. */
  deliver() {
    let delivered = false;
    if (Atomics.exchange(this.interrupt, INTERRUPTED, 0)) {
      this.heap.exports.raise(SIGINT);
      delivered = true;
    }
    for (const timer of this.#timers) {
      if (performance.now() < timer.due) continue;
      this.#set(timer, timer.interval, timer.interval);
      this.heap.exports.raise(timer.signal);
      delivered = true;
    }
    return delivered;
  }

  /** Waits until the main thread has passed on any SIGINT that has already been sent to the process. */
  catchUp() {
    Atomics.store(this.interrupt, CAUGHT_UP, 0);
    threads.parentPort?.postMessage(CAUGHT_UP);
    while (!Atomics.load(this.interrupt, CAUGHT_UP)) Atomics.wait(this.interrupt, CAUGHT_UP, 0);
  }

  /** Sleeps without using the processor. True if a signal cut it short. @param {number} milliseconds */
  wait(milliseconds) {
    const end = performance.now() + milliseconds;
    while (!this.deliver()) {
      const now = performance.now();
      if (now >= end) return false;
      const due = Math.min(end, ...this.#timers.map((timer) => timer.due));
      Atomics.wait(this.interrupt, INTERRUPTED, 0, due - now);
    }
    return true;
  }

  /** @param {{due: number, interval: number}} timer @param {number} delay Zero stops it. @param {number} interval */
  #set(timer, delay, interval) {
    timer.due = delay > 0 ? performance.now() + delay : Infinity;
    timer.interval = interval;
    this.#anyTimer = this.#timers.some(({ due }) => due < Infinity);
  }

  /**
   * @param {number} which
   * @param {number} address Two doubles, the delay and the interval in seconds. The old ones replace them.
   */
  swapTimer(which, address) {
    const timer = this.#timers[which];
    if (!timer) throw new Errno("EINVAL");
    const values = this.heap.bytes(address, 16);
    const [delay, interval] = [values.readDoubleLE(0) * 1e3, values.readDoubleLE(8) * 1e3];
    values.writeDoubleLE(timer.due < Infinity ? Math.max(0, timer.due - performance.now()) / 1e3 : 0, 0);
    values.writeDoubleLE(timer.interval / 1e3, 8);
    this.#set(timer, delay, interval);
    return 0;
  }

  /** @param {number} code */
  #exit(code) {
    throw new Ended(
      this.#dying && code > 128 && code <= 128 + LAST_SIGNAL ? { signal: code - 128 } : { code: code & 0xff },
    );
  }

  /** @returns {import("./errno.mjs").Calls} */
  imports() {
    const abort = () => {
      throw new Ended({ signal: SIGABRT });
    };
    return {
      // The interpreter calls this every few dozen jumps.
      _Py_CheckEmscriptenSignals_Helper: () => {
        if (this.#anyTimer || this.interrupt[INTERRUPTED]) this.deliver();
        return 0;
      },
      __call_sighandler: (handler, signal) =>
        this.heap.exports.__indirect_function_table.get(handler)(signal),
      // The C library calls this only when a signal's default action is about to exit with 128 + its number.
      _emscripten_runtime_keepalive_clear: () => {
        this.#dying = true;
      },
      exit: this.#exit.bind(this),
      proc_exit: this.#exit.bind(this),
      _abort_js: abort,
      __assert_fail: abort,
    };
  }
}
