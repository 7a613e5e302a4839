// Helpers for building the page. Strings always go in as text.

// Some browsers start to read a download only after they have asked where to put it.
const DOWNLOAD_LIFETIME_MS = 600_000;

/** @param {string} id */
export const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function create(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function sizeText(bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

/** Replaces what could disguise a file's name, or lead out of a folder on Windows. @param {string} path */
export const plainName = (path) => path.replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}\\:]/gu, "_");

/** Has the browser save a file. The type keeps it from opening the file in this origin. @param {string} name @param {BlobPart[]} parts */
export function save(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
}

/** Shows a warning about the page itself, or with no text removes it. @param {string} text */
export function warn(text) {
  element("notice").textContent = text;
  element("notice").hidden = text === "";
}
