// Signals, timers, waiting and the guest's end.

const [SIGINT, SIGABRT] = [2, 6];
const TIMERS = 3;

/** Unwinds the guest's stack when it ends. */
export class Ended {
  /** @param {{code: number} | {signal: number}} how */
  constructor(how) {
    this.how = how;
  }
}

export class Signals {
  /** @type {number[]} When each interval timer is next due. */
  #due = new Array(TIMERS).fill(Infinity);
  #anyTimer = false;
  #dying = false;

  /**
   * @param {import("./heap.mjs").Heap} heap
   * @param {Int32Array} interrupt Shared with the main thread, which sets it on SIGINT.
   */
  constructor(heap, interrupt) {
    this.heap = heap;
    this.interrupt = interrupt;
  }

  /** Hands what is pending to the guest's C library, which runs the handler or ends the guest. */
  deliver() {
    let delivered = false;
    if (Atomics.exchange(this.interrupt, 0, 0)) {
      this.heap.exports.raise(SIGINT);
      delivered = true;
    }
    for (let which = 0; this.#anyTimer && which < TIMERS; which++) {
      if (performance.now() < this.#due[which]) continue;
      this.#setTimer(which, 0);
      this.heap.exports._emscripten_timeout(which, performance.now());
      delivered = true;
    }
    return delivered;
  }

  /** Sleeps without using the processor. True if a signal cut it short. @param {number} milliseconds */
  wait(milliseconds) {
    const end = performance.now() + milliseconds;
    while (!this.deliver()) {
      const now = performance.now();
      if (now >= end) return false;
      Atomics.wait(this.interrupt, 0, 0, Math.min(end, ...this.#due) - now);
    }
    return true;
  }

  /** @param {number} which @param {number} milliseconds Zero stops it. */
  #setTimer(which, milliseconds) {
    if (which >>> 0 < TIMERS)
      this.#due[which] = milliseconds > 0 ? performance.now() + milliseconds : Infinity;
    this.#anyTimer = this.#due.some(Number.isFinite);
    return 0;
  }

  /** @param {number} code */
  #exit(code) {
    throw new Ended(this.#dying && code > 128 ? { signal: code - 128 } : { code: code & 0xff });
  }

  /** @returns {import("./errno.mjs").Calls} */
  imports() {
    const abort = () => {
      throw new Ended({ signal: SIGABRT });
    };
    return {
      // The interpreter calls this every few dozen jumps.
      _Py_CheckEmscriptenSignals_Helper: () => {
        if (this.#anyTimer || this.interrupt[0]) this.deliver();
        return 0;
      },
      _setitimer_js: this.#setTimer.bind(this),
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
