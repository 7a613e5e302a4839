// Makes a Deno worker look like a browser's to Pyodide and to workers/guest.js. Nothing here is a security measure.

/** @param {typeof import("./wire.js").encode} encode */
export function imitateBrowser(encode) {
  const { stdout } = Deno;
  /** @param {unknown} message */
  const postMessage = (message) => {
    let bytes = encode(message);
    while (bytes.length > 0) bytes = bytes.subarray(stdout.writeSync(bytes));
  };
  Object.assign(globalThis, { postMessage });
  // Only messages may go to stdout.
  for (const name of Object.keys(console)) Reflect.set(console, name, () => {});
  // With these in sight, Pyodide would try to read its files from the disk.
  for (const name of ["Deno", "process"]) Reflect.deleteProperty(globalThis, name);
}
