// V8 optimises the interpreter's busy functions on a thread of its own, and no call says when it has finished.

import { fs } from "./node.mjs";

const THREADS = "/proc/self/task";
const LOOK_EVERY_MS = 5;
const LONGEST_WAIT_MS = 30_000;

/** Also true of a thread that waits for a core or a disk, which CPU time would not show. @param {string} id */
function hasWork(id) {
  try {
    return /\) [RD] /.test(fs.readFileSync(`${THREADS}/${id}/stat`, "latin1"));
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes(/** @type {NodeJS.ErrnoException} */ (error).code ?? "")) return false;
    throw error;
  }
}

/** Waits until this is Node's only thread with work to do. @param {import("./signals.mjs").Signals} signals */
export function awaitCompiler(signals) {
  const end = performance.now() + LONGEST_WAIT_MS;
  // Two looks in a row, since one may come as the work passes from thread to thread.
  for (let quiet = 0; quiet < 2 && performance.now() < end; signals.wait(LOOK_EVERY_MS))
    quiet = fs.readdirSync(THREADS).filter(hasWork).length > 1 ? 0 : quiet + 1;
  return 0;
}
