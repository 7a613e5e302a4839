// Confines an interpreter in a browser: a frame of opaque origin, a supervising worker in it, and the guest's worker
// in that.

// The frame runs only this. It gets no message from the guest, so it cannot be made to navigate or to add elements.
const FRAME_SCRIPT = `addEventListener("message", ({ data, ports, source }) => {
  if (source !== parent) return;
  const worker = new Worker(URL.createObjectURL(new Blob([data.supervisor], { type: "text/javascript" })));
  worker.postMessage(data, ports);
});`;

// Workers made from blobs inherit this, at any depth. No source in it names a server.
/** @param {string} scriptHash */
const policy = (scriptHash) =>
  `default-src 'none'; script-src 'sha256-${scriptHash}' blob: 'wasm-unsafe-eval'; worker-src blob:; base-uri 'none'; form-action 'none'`;
// The SHA-256 of FRAME_SCRIPT. It is written out because `crypto.subtle` is missing on plain HTTP pages.
// Pages name it in their own policies, so a change to FRAME_SCRIPT would break them.
const FRAME_SCRIPT_HASH = "QB5bq9xA4Ho4QHlWGcdc2dzjneIaAQ4VJIrVxYEba7Y=";

/** @type {import("./cell.js").Launcher["launch"]} */
function launch(assets, receive) {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => receive(data);
  const frame = document.createElement("iframe");
  // Without allow-same-origin the origin is opaque: no DOM, cookies or storage of the page's or anyone's.
  frame.sandbox.add("allow-scripts");
  frame.style.display = "none";
  frame.srcdoc = `<meta http-equiv="Content-Security-Policy" content="${policy(FRAME_SCRIPT_HASH)}"><script>${FRAME_SCRIPT}</script>`;
  frame.addEventListener("load", () => frame.contentWindow?.postMessage(assets, "*", [port2]), {
    once: true,
  });
  // Not in the body, which an application may redraw.
  document.documentElement.append(frame);
  return {
    send: (message) => port1.postMessage(message),
    close() {
      port1.close();
      // This ends every worker beneath the frame.
      frame.remove();
    },
  };
}

/** @returns {import("./cell.js").Launcher} */
export const frameLauncher = () => ({
  layers: ["wasm", "worker", "opaque_origin", "csp"],
  baseUrl: document.baseURI,
  files: {
    supervisor: new URL("workers/relay.js", import.meta.url),
    supervisorModule: new URL("workers/supervisor.js", import.meta.url),
  },
  silenceHint: "Does this page's own policy forbid it, or is this device overloaded?",
  launch,
});
