// V8 optimises the interpreter's busy functions on a thread of its own, and no call says when it has finished.

import { fs } from "./node.mjs";

const THREADS = "/proc/self/task";
const POLL_EVERY_MS = 5;
// Waking from a wait takes this thread far less CPU time than this.
const IDLE_CPU_US = 1000;
const IDLE_POLLS = 10;
const LONGEST_WAIT_MS = 30_000;

/** Whether the thread is running, or waiting for a core or a disk. @param {string} id */
function hasWork(id) {
  try {
    return /\) [RD] /.test(fs.readFileSync(`${THREADS}/${id}/stat`, "latin1"));
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes(/** @type {NodeJS.ErrnoException} */ (error).code ?? "")) return false;
    throw error;
  }
}

/** Landlock isolation hides the threads. */
function canListThreads() {
  try {
    return fs.readdirSync(THREADS).length > 0;
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "EACCES") return false;
    throw error;
  }
}

/**
 * Waits until no CPU time is spent while this thread sleeps. That misses a thread that is waiting for a core, so
 * it takes more samples.
 * @param {import("./signals.mjs").Signals} signals @param {number} end
 */
function awaitIdleCpu(signals, end) {
  for (let quiet = 0; quiet < IDLE_POLLS && performance.now() < end; ) {
    const before = process.cpuUsage();
    signals.wait(POLL_EVERY_MS);
    const { user, system } = process.cpuUsage(before);
    quiet = user + system > IDLE_CPU_US ? 0 : quiet + 1;
  }
  return 0;
}

/** Waits until this is Node's only thread with work to do. @param {import("./signals.mjs").Signals} signals */
export function awaitCompiler(signals) {
  const end = performance.now() + LONGEST_WAIT_MS;
  if (!canListThreads()) return awaitIdleCpu(signals, end);
  // Require two quiet samples in a row, since one may fall just as work passes between threads.
  for (let quiet = 0; quiet < 2 && performance.now() < end; signals.wait(POLL_EVERY_MS))
    quiet = fs.readdirSync(THREADS).filter(hasWork).length > 1 ? 0 : quiet + 1;
  return 0;
}
