// Confines an interpreter under Deno: a second Deno process that has no permissions.
// A worker would not do. Even with no permissions it can read the caller's stdin, import any JSON file that the caller
// may read, use up the caller's memory and kill the caller.

import { UnavailableError } from "../errors.js";
import { Supervisor } from "../workers/supervisor.js";
import { encode, messages, OVER_MEMORY } from "./wire.js";

// What a process with no permissions can still do differs between versions, and this is the oldest that is tested.
const OLDEST_VERSION = "2.9";
// Without the last three, `import()` may download modules, which needs no permission.
const FLAGS = ["--no-prompt", "--no-config", "--no-lock", "--no-npm", "--no-remote", "--deny-import"];
// Beside the contents of files, the guest's last message has their names and a traceback.
const MESSAGE_OVERHEAD_BYTES = 8 << 20;
const MAX_REASON_LENGTH = 2000;

/** Why a guest cannot be confined here, or null if it can. */
function obstacle() {
  if (Deno.version.deno.localeCompare(OLDEST_VERSION, "en", { numeric: true }) < 0)
    return `this is Deno ${Deno.version.deno}. Upgrade to ${OLDEST_VERSION} or later`;
  if (typeof Deno.Command !== "function") return "this host starts no processes. Use `hutch serve` over HTTP";
  if (Deno.build.standalone) return "a program made by `deno compile` cannot start one. Use `deno run`";
  if (!import.meta.url.startsWith("file:"))
    return "that process downloads nothing. Import hutch from a local folder";
  if (Deno.permissions.querySync({ name: "run", command: Deno.execPath() }).state !== "granted")
    return `Deno may not start one. Add --allow-run=${Deno.execPath()}`;
  return null;
}

function spawn() {
  // The Cache API needs no permission, and would let a guest fill the disk and leave data for later guests.
  // Deno keeps caches in these folders, and nobody can create a folder beneath a file.
  const nowhere = `${Deno.execPath()}/nowhere`;
  const folders = Object.fromEntries(["DENO_DIR", "TMPDIR", "TMP"].map((name) => [name, nowhere]));
  return new Deno.Command(Deno.execPath(), {
    args: ["run", ...FLAGS, new URL("process.js", import.meta.url).href],
    cwd: "/",
    clearEnv: true,
    env: { ...folders, DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" },
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
}

/** Reads a stream to its end, and returns how it starts. @param {ReadableStream<Uint8Array>} stream */
async function startOf(stream) {
  let text = "";
  for await (const chunk of stream)
    if (text.length < MAX_REASON_LENGTH) text += new TextDecoder().decode(chunk);
  return text.slice(0, MAX_REASON_LENGTH).trim();
}

/** The guest's process, with the two methods of a `Worker` that the supervisor uses. */
class GuestProcess {
  #child = spawn();
  #input = this.#child.stdin.getWriter();
  #maxMessageBytes = MESSAGE_OVERHEAD_BYTES;
  #exited = false;

  /** @param {any} message The assets, and later the job. */
  postMessage(message) {
    this.#maxMessageBytes += 2 * (message.outputBytes ?? 0);
    // This fails only if the process has ended, which `reportTo` reports.
    this.#input.write(encode(message)).catch(() => {});
  }

  terminate() {
    if (!this.#exited) this.#child.kill("SIGKILL");
    this.#input.abort().catch(() => {});
  }

  /** @param {Supervisor} supervisor */
  async reportTo(supervisor) {
    // An interpreter that waits for a job must not keep the caller's program from ending.
    this.#child.unref();
    const exit = this.#child.status.finally(() => {
      this.#exited = true;
    });
    const complaint = startOf(this.#child.stderr);
    try {
      for await (const message of messages(this.#child.stdout, () => this.#maxMessageBytes))
        supervisor.fromGuest(message);
    } catch {
      this.terminate();
    }
    const { code } = await exit;
    const reason = (await complaint) || `its process ended with code ${code}`;
    supervisor.guestDied(reason, code === OVER_MEMORY ? "memory_limit" : "crashed");
  }
}

/** @type {import("../cell.js").Launcher["launch"]} */
function launch(assets, receive) {
  let guest;
  try {
    guest = new GuestProcess();
  } catch (cause) {
    throw new UnavailableError(`cannot start the guest's process: ${cause}`, { cause });
  }
  const supervisor = new Supervisor(receive, guest);
  guest.reportTo(supervisor);
  guest.postMessage(assets);
  return { send: (message) => supervisor.fromCaller(message), close: () => guest.terminate() };
}

/** @returns {import("../cell.js").Launcher} */
export function denoLauncher() {
  const reason = obstacle();
  if (reason) throw new UnavailableError(`hutch enforces its limits in a second Deno process, but ${reason}`);
  const here = new URL("file:");
  here.pathname = `${Deno.cwd().replaceAll("%", "%25")}/`;
  return {
    layers: ["wasm", "process", "no_permissions", "sampled_limits"],
    baseUrl: here.href,
    files: { wire: new URL("wire.js", import.meta.url), imitation: new URL("imitation.js", import.meta.url) },
    silenceHint: "Is this machine overloaded?",
    launch,
  };
}
