// The files that a program wrote: a list with previews and downloads.

import { Zip, ZipPassThrough } from "fflate";
import { counted, create, plainName, save, sizeText } from "./dom.js";
import { picture, plainText, table } from "./rich.js";

const OPEN_PREVIEWS = 4;
const IMAGE_TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["svg", "image/svg+xml"],
]);
const TABLE_TYPES = ["csv", "tsv"];

/** @param {string} base64 */
const decode = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** @param {string} path */
const extension = (path) => path.slice(path.lastIndexOf(".") + 1).toLowerCase();

/** @param {string} path @param {string} base64 */
function preview(path, base64) {
  const imageType = IMAGE_TYPES.get(extension(path));
  if (imageType) return picture(`data:${imageType};base64,${base64}`, path);
  const text = new TextDecoder().decode(decode(base64));
  if (text.includes("\0")) return create("p", { className: "gap" }, "This file is not text");
  return TABLE_TYPES.includes(extension(path)) ? table(text) : plainText(text);
}

/** @param {string} path @param {string} base64 @param {boolean} open */
function row(path, base64, open) {
  const size = create("small", {}, sizeText(Math.floor((base64.replace(/=+$/, "").length * 3) / 4)));
  const details = create("details", { open }, create("summary", {}, create("span", {}, path), size));
  const fill = () => details.append(create("figure", {}, preview(path, base64)));
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  const onclick = () => save(path.slice(path.lastIndexOf("/") + 1), [decode(base64)]);
  return create("li", {}, details, create("button", { onclick, ariaLabel: `Download ${path}` }, "Download"));
}

/** @param {string[][]} files */
function saveAll(files) {
  /** @type {BlobPart[]} */
  const chunks = [];
  const zip = new Zip((_, chunk) => chunks.push(new Uint8Array(chunk)));
  for (const [path, base64] of files) {
    const entry = new ZipPassThrough(path);
    zip.add(entry);
    entry.push(decode(base64), true);
  }
  zip.end();
  save("files.zip", chunks);
}

/** @param {Record<string, string>} written Path to base64. */
export function fileList(written) {
  const files = Object.entries(written).map(([path, base64]) => [plainName(path), base64]);
  const visual = files.filter(
    ([path]) => IMAGE_TYPES.has(extension(path)) || TABLE_TYPES.includes(extension(path)),
  );
  const open = visual.slice(0, OPEN_PREVIEWS);
  const heading = create("header", {}, create("h3", {}, counted(files.length, "file")));
  if (files.length > 1) heading.append(create("button", { onclick: () => saveAll(files) }, "Download all"));
  const rows = files.map((file) => row(file[0], file[1], open.includes(file)));
  return create("div", { id: "files" }, heading, create("ul", {}, ...rows));
}
