// The main thread of the guest's process, which has no permissions. The guest runs in a worker and cannot reach this
// thread's objects, so this thread can keep the memory limit, and end the process when the caller has gone.

import { messages, OVER_MEMORY } from "./wire.js";

const SAMPLE_MS = 10;
// For the code that V8 compiles while the guest runs, and for garbage that it has yet to collect.
const RUNTIME_BYTES = 128 << 20;
// Output and files are copied on their way out: to JavaScript, to base64, to JSON and to UTF-8.
const OUTPUT_COPIES = 6;

/** @param {BlobPart} source */
const scriptUrl = (source) => URL.createObjectURL(new Blob([source], { type: "text/javascript" }));

/** @param {Record<string, BlobPart>} assets */
function startGuest(assets) {
  const source = `import { encode } from "${scriptUrl(assets.wire)}";
    import { imitateBrowser } from "${scriptUrl(assets.imitation)}";
    import "${scriptUrl(assets.guest)}";
    imitateBrowser(encode);`;
  const guest = new Worker(scriptUrl(source), { type: "module" });
  // The guest answers on stdout. Messages to this thread could only serve to delay the samples.
  guest.onmessage = guest.onmessageerror = () => Deno.exit(1);
  return guest;
}

/** @param {import("../options.js").Job} job */
function watchMemory({ memoryBytes, outputBytes }) {
  const maxBytes = Deno.memoryUsage().rss + memoryBytes + RUNTIME_BYTES + OUTPUT_COPIES * outputBytes;
  setInterval(() => Deno.memoryUsage().rss > maxBytes && Deno.exit(OVER_MEMORY), SAMPLE_MS);
}

// A process may signal itself with no permission, and on this signal Deno opens a debugger's port on loopback.
if (Deno.build.os !== "windows") Deno.addSignalListener("SIGUSR1", () => Deno.exit(1));

const incoming = messages(Deno.stdin.readable, () => Infinity);
const { value: assets } = await incoming.next();
const guest = startGuest(assets);
guest.postMessage(assets);
const { value: job } = await incoming.next();
if (job) {
  watchMemory(job);
  guest.postMessage(job);
  // Nothing follows the job, so this waits until the caller closes the pipe or dies.
  await incoming.next();
}
Deno.exit();
