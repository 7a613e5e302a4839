// The guest's linear memory. Every address comes from the guest, so every access is checked.

import { Errno } from "./errno.mjs";

export const PAGE_BYTES = 65536;
const MAX_TEXT_BYTES = 4096;

export class Heap {
  /** @type {any} The instance's exports, set as soon as it exists. */
  exports;

  get size() {
    return /** @type {number} */ (this.exports.memory.buffer.byteLength);
  }

  /**
   * A slice of the memory, not a copy. It is valid until the guest next runs.
   * @param {number} address
   * @param {number} length
   */
  bytes(address, length) {
    // WebAssembly hands over its unsigned 32-bit values as signed ones.
    const [start, count] = [address >>> 0, length >>> 0];
    if (start + count > this.size) throw new Errno("EFAULT");
    return Buffer.from(this.exports.memory.buffer, start, count);
  }

  /** @param {number} address */
  int32(address) {
    return this.bytes(address, 4).readInt32LE();
  }

  /**
   * @param {number} address
   * @param {number} value
   */
  setInt32(address, value) {
    this.bytes(address, 4).writeInt32LE(value | 0);
  }

  /**
   * @param {number} address
   * @param {number | bigint} value
   */
  setInt64(address, value) {
    this.bytes(address, 8).writeBigInt64LE(BigInt.asIntN(64, BigInt(value)));
  }

  /**
   * A C string, a character for each byte, because file names need not be UTF-8.
   * @param {number} address
   */
  text(address) {
    const window = this.bytes(address, Math.min(MAX_TEXT_BYTES, this.size - (address >>> 0)));
    const end = window.indexOf(0);
    if (end < 0) throw new Errno("ENAMETOOLONG");
    return window.toString("latin1", 0, end);
  }

  /**
   * @param {number} address
   * @param {number} capacity
   * @param {string} text
   */
  setText(address, capacity, text) {
    if (text.length >= capacity >>> 0) throw new Errno("ERANGE");
    this.bytes(address, text.length + 1).write(`${text}\0`, "latin1");
  }

  /**
   * Copies text into a new allocation in the guest, as UTF-8.
   * @param {string} text
   */
  allocateText(text) {
    const encoded = Buffer.from(`${text}\0`);
    const address = this.exports.malloc(encoded.length);
    if (!address) throw new Errno("ENOMEM");
    this.bytes(address, encoded.length).set(encoded);
    return /** @type {number} */ (address);
  }

  /** @param {number} bytes */
  growTo(bytes) {
    const pages = Math.ceil((bytes - this.size) / PAGE_BYTES);
    if (pages > 0) this.exports.memory.grow(pages);
  }
}
