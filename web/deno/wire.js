// Messages between the caller and the guest's process: one line of JSON each, with bytes as base64.
// The guest's worker loads this module from a blob, so it can import no other.

const NEWLINE = 10;

/** The exit code of a process that stopped itself at the memory limit. */
export const OVER_MEMORY = 77;

/** @param {unknown} message */
export function encode(message) {
  const json = JSON.stringify(message, (_, value) => {
    const bytes = value instanceof ArrayBuffer ? new Uint8Array(value) : value;
    return bytes instanceof Uint8Array ? { $bytes: bytes.toBase64() } : value;
  });
  return new TextEncoder().encode(`${json}\n`);
}

/** @param {string} line */
const decode = (line) =>
  JSON.parse(line, (_, value) =>
    typeof value?.$bytes === "string" ? Uint8Array.fromBase64(value.$bytes) : value,
  );

/**
 * Yields each message, and throws at one that is malformed or too long.
 * @param {ReadableStream<Uint8Array>} stream
 * @param {() => number} maxBytes
 */
export async function* messages(stream, maxBytes) {
  const decoder = new TextDecoder();
  let line = "";
  for await (let chunk of stream) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      yield decode(line + decoder.decode(chunk.subarray(0, end)));
      line = "";
      chunk = chunk.subarray(end + 1);
    }
    line += decoder.decode(chunk, { stream: true });
    if (line.length > maxBytes()) throw new RangeError("a message is too long");
  }
}
