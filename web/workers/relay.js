// The frame's worker. It runs the supervisor on a thread of its own, so that a flood of messages cannot stall the page.

/** @param {ArrayBuffer} source */
const scriptUrl = (source) => URL.createObjectURL(new Blob([source], { type: "text/javascript" }));

/** @param {Record<string, ArrayBuffer>} assets @param {MessagePort} page */
async function relay(assets, page) {
  /** @type {typeof import("./supervisor.js")} */
  const { Supervisor } = await import(scriptUrl(assets.supervisorModule));
  const guest = new Worker(scriptUrl(assets.guest));
  const supervisor = new Supervisor((message) => page.postMessage(message), guest);
  page.onmessage = ({ data }) => supervisor.fromCaller(data);
  guest.onmessage = ({ data }) => supervisor.fromGuest(data);
  guest.onerror = (event) => supervisor.guestDied(event.message ?? "the worker was refused");
  guest.postMessage(assets, Object.values(assets));
}

addEventListener(
  "message",
  ({ data, ports: [page] }) =>
    relay(data, page).catch((error) => page.postMessage({ failure: String(error) })),
  { once: true },
);
