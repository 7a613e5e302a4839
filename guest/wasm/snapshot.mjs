// A snapshot is the interpreter's memory between two calls, when it has no other state.
//
// The file holds a line of JSON, then the ranges that the line lists. Pages of zeros are left out, so a
// restored interpreter does not touch them.

import { PAGE_BYTES } from "./heap.mjs";
import { fs } from "./node.mjs";

const FORMAT = 1;
const HEADER_BYTES = 16384;

/** @typedef {import("./heap.mjs").Heap} Heap */

/** @param {Heap} heap @returns {[start: number, length: number][]} */
function usedRanges(heap) {
  const zeros = Buffer.alloc(PAGE_BYTES);
  // Below the stack is the module's own data, where a zero may have replaced something else.
  const dataEnd = heap.exports.__stack_low.value;
  /** @type {[number, number][]} */
  const ranges = [];
  for (let start = 0; start < heap.size; start += PAGE_BYTES) {
    if (start >= dataEnd && heap.bytes(start, PAGE_BYTES).equals(zeros)) continue;
    const last = ranges.at(-1);
    if (last && last[0] + last[1] === start) last[1] += PAGE_BYTES;
    else ranges.push([start, PAGE_BYTES]);
  }
  return ranges;
}

/** @param {Heap} heap @param {string} path */
export function save(heap, path) {
  const ranges = usedRanges(heap);
  const header = `${JSON.stringify({ format: FORMAT, bytes: heap.size, ranges }).padEnd(HEADER_BYTES - 1)}\n`;
  const parts = [Buffer.from(header), ...ranges.map((range) => heap.bytes(...range))];
  fs.writeFileSync(path, Buffer.concat(parts), { mode: 0o644 });
}

/** @param {number} fd @param {Buffer} into */
function readAll(fd, into) {
  if (fs.readSync(fd, into) !== into.length)
    throw new Error("the snapshot is cut short; run `hutch setup wasm --force`");
  return into;
}

/** @param {Heap} heap @param {string} path */
export function restore(heap, path) {
  const fd = fs.openSync(path, "r");
  const { format, bytes, ranges } = JSON.parse(readAll(fd, Buffer.alloc(HEADER_BYTES)).toString());
  if (format !== FORMAT)
    throw new Error(`the snapshot has format ${format}; run \`hutch setup wasm --force\``);
  heap.growTo(bytes);
  for (const [start, length] of ranges) readAll(fd, heap.bytes(start, length));
  fs.closeSync(fd);
}
