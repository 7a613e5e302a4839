// Shows a guest's pictures and tables. Nothing that it makes can run, load or link to anything.

import DOMPurify from "dompurify";
import Papa from "papaparse";
import { counted, create } from "./dom.js";

// More than these would make the page stutter.
const MAX_HTML_LENGTH = 300_000;
const MAX_TEXT_LENGTH = 10_000;
const MAX_PICTURE_PIXELS = 2000;
const MAX_ROWS = 100;
const MAX_COLUMNS = 50;

const INERT_HTML = {
  ALLOWED_TAGS:
    `table caption thead tbody tfoot tr th td div p span br hr pre code blockquote ul ol li dl dt dd
    h1 h2 h3 h4 h5 h6 b strong i em u s small sub sup`.split(/\s+/),
  ALLOWED_ATTR: ["colspan", "rowspan"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
};

/** @param {string} text */
export function plainText(text) {
  const rest = text.length - MAX_TEXT_LENGTH;
  const note =
    rest > 0 ? [create("p", { className: "gap" }, `${counted(rest, "more character")} not shown`)] : [];
  return create("div", {}, create("pre", {}, text.slice(0, MAX_TEXT_LENGTH)), ...note);
}

/**
 * Paints an image on a canvas. As an `<img>` an SVG is inert too, but "Open image in new tab" would run its scripts.
 * @param {string} dataUrl
 * @param {string} label
 */
export function picture(dataUrl, label) {
  const holder = create("div");
  const image = new Image();
  image.onerror = () => holder.append(create("p", { className: "gap" }, "This image is damaged"));
  image.onload = () => {
    // An SVG may have no size of its own.
    const [width, height] = [image.naturalWidth || 600, image.naturalHeight || 300];
    const scale = Math.min(devicePixelRatio, MAX_PICTURE_PIXELS / Math.max(width, height));
    const canvas = create("canvas", {
      width: Math.ceil(width * scale),
      height: Math.ceil(height * scale),
      role: "img",
      ariaLabel: label.slice(0, 200),
    });
    canvas.style.width = `${canvas.width / devicePixelRatio}px`;
    canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
    holder.append(canvas);
  };
  image.src = dataUrl;
  return holder;
}

/** Returns null if the HTML is too long, or has no text to show. @param {string} html */
function formatted(html) {
  if (html.length > MAX_HTML_LENGTH) return null;
  const content = DOMPurify.sanitize(html, { ...INERT_HTML, RETURN_DOM_FRAGMENT: true });
  if (!content?.textContent?.trim()) return null;
  for (const cell of content.querySelectorAll("[colspan]"))
    if (cell instanceof HTMLTableCellElement) cell.colSpan = Math.min(cell.colSpan, MAX_COLUMNS);
  return create("div", {}, content);
}

/** The first rows of a CSV or TSV file. @param {string} text */
export function table(text) {
  /** @type {string[][]} */
  const rows = Papa.parse(text, { preview: MAX_ROWS + 2, skipEmptyLines: true }).data;
  /** @param {string[]} row @param {number} index */
  const line = (row, index) =>
    create(
      "tr",
      {},
      ...row.slice(0, MAX_COLUMNS).map((cell) => create(index ? "td" : "th", {}, cell.slice(0, 200))),
    );
  const shown = create("div", {}, create("table", {}, ...rows.slice(0, MAX_ROWS + 1).map(line)));
  if (rows.length > MAX_ROWS + 1 || rows.some((row) => row.length > MAX_COLUMNS))
    shown.append(
      create("p", { className: "gap" }, `At most ${MAX_ROWS} rows and ${MAX_COLUMNS} columns are shown`),
    );
  return shown;
}

/** The richest format that the page can show. @param {import("../hutch.d.ts").Display} display */
export function displayed(display) {
  const { "text/plain": text, "text/html": html, "image/svg+xml": svg } = display;
  const raster = ["image/png", "image/jpeg", "image/gif"].find((mime) => mime in display);
  if (raster) return picture(`data:${raster};base64,${display[raster]}`, text);
  if (typeof svg === "string")
    return picture(`data:image/svg+xml,${encodeURIComponent(svg.toWellFormed())}`, text);
  return (typeof html === "string" && formatted(html)) || plainText(text);
}
