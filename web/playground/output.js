// The output pane. Of long output it shows the start and the end, and it follows the end unless the user scrolls up.

import { counted, create } from "./dom.js";
import { displayed } from "./rich.js";

// For each of the start and the end. Laying out more than this would make the page stutter.
const MAX_CHARACTERS = 25_000;
const MAX_PIECES = 500;
const MAX_DISPLAYS = 100;

/** @typedef {{node: HTMLElement, text: string}} Piece A run of one stream's text, or with no text anything else. */

export class OutputPane {
  /** All the text, with the streams in order. @type {string[]} */
  transcript = [];
  /** What goes before the gap and is not yet in the page. @type {HTMLElement[]} */
  #start = [];
  /** What should follow the gap. @type {Piece[]} */
  #end = [];
  /** Where more text of the same stream goes. @type {HTMLElement | null} */
  #startSpan = null;
  #startRoom = { characters: MAX_CHARACTERS, pieces: MAX_PIECES };
  #omitted = { characters: 0, displays: 0 };
  #displays = 0;
  #gap = create("p", { className: "gap", hidden: true });
  #following = true;
  #lastTop = 0;
  #frame = 0;
  #growth = new ResizeObserver(() => this.#scrollIfFollowing());

  /** @param {HTMLElement} pane @param {HTMLElement} followButton */
  constructor(pane, followButton) {
    this.pane = pane;
    this.followButton = followButton;
    this.content = create("div");
    pane.append(this.content);
    this.clear();
    // A picture gets its size later, and the pane shrinks when the line beneath it wraps.
    for (const watched of [pane, this.content]) this.#growth.observe(watched);
    // Opening a file's preview must not scroll it out of view.
    pane.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("summary")) this.#following = false;
    });
    pane.addEventListener("scroll", () => this.#noticeScrolling());
    followButton.addEventListener("click", () => this.#follow(true));
  }

  clear() {
    this.transcript = [];
    [this.#start, this.#end] = [[], []];
    this.#startSpan = null;
    this.#startRoom = { characters: MAX_CHARACTERS, pieces: MAX_PIECES };
    this.#omitted = { characters: 0, displays: 0 };
    this.#displays = this.#lastTop = 0;
    this.content.replaceChildren(this.#gap);
    this.#follow(true);
  }

  /** @param {string} stream @param {string} text */
  write(stream, text) {
    this.transcript.push(text);
    const room = this.#startRoom;
    const [first, rest] = split(text, room.pieces > 0 ? room.characters : 0);
    if (first) {
      if (this.#startSpan?.className !== stream) {
        this.#startSpan = create("span", { className: stream });
        this.#start.push(this.#startSpan);
        room.pieces--;
      }
      this.#startSpan.append(first);
      room.characters -= first.length;
    }
    const last = this.#end.at(-1);
    if (last?.node.className === stream) last.text += rest;
    else if (rest) this.#end.push({ node: create("span", { className: stream }), text: rest });
    this.#trimEnd();
    this.#scheduleDraw();
  }

  /** @param {import("../hutch.d.ts").Display} display */
  display(display) {
    if (++this.#displays > MAX_DISPLAYS) this.#omitted.displays++;
    else this.append(create("figure", {}, displayed(display)));
    this.#scheduleDraw();
  }

  /** Adds something that is never left out. @param {HTMLElement} node */
  append(node) {
    this.#startSpan = null;
    if (this.#end.length === 0) this.#start.push(node);
    else this.#end.push({ node, text: "" });
    this.#scheduleDraw();
  }

  /** Drops the oldest text after the gap, until the rest fits. */
  #trimEnd() {
    let room = MAX_CHARACTERS;
    const texts = this.#end.filter((piece) => piece.text).reverse();
    const dropped = new Set();
    for (const [age, piece] of texts.entries()) {
      const [lost, kept] = split(piece.text, piece.text.length - (age < MAX_PIECES ? room : 0));
      this.#omitted.characters += lost.length;
      room = lost ? 0 : room - kept.length;
      piece.text = kept;
      if (!kept) dropped.add(piece);
    }
    this.#end = this.#end.filter((piece) => !dropped.has(piece));
  }

  #scheduleDraw() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  /** Brings the page up to date. */
  draw() {
    this.#noticeScrolling();
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.#gap.before(...this.#start.splice(0));
    // Dropping text would move what the user is reading, so that waits until they are back at the end.
    if (!this.#following && this.#omitted.characters > 0) return;
    const { characters, displays } = this.#omitted;
    const parts = [characters && counted(characters, "character"), displays && counted(displays, "display")];
    this.#gap.hidden = characters + displays === 0;
    this.#gap.textContent = this.#gap.hidden ? "" : `${parts.filter(Boolean).join(" and ")} not shown`;
    const wanted = new Set(this.#end.map(({ node }) => node));
    for (let node = this.#gap.nextSibling; node; ) {
      const old = /** @type {HTMLElement} */ (node);
      node = node.nextSibling;
      if (!wanted.has(old)) old.remove();
    }
    for (const { node, text } of this.#end) {
      if (text && node.textContent !== text) node.textContent = text;
      if (!node.isConnected) this.content.append(node);
    }
    this.#lastTop = this.pane.scrollTop;
    this.#scrollIfFollowing();
  }

  #noticeScrolling() {
    const { scrollTop, scrollHeight, clientHeight } = this.pane;
    const atEnd = scrollHeight - scrollTop - clientHeight < 2;
    const moved = scrollTop - this.#lastTop;
    this.#lastTop = scrollTop;
    if (moved < 0 && !atEnd) this.#follow(false);
    else if (moved > 0 && atEnd && !this.#following) this.#follow(true);
  }

  /** @param {boolean} following */
  #follow(following) {
    this.#following = following;
    this.followButton.hidden = following;
    if (following) this.#scheduleDraw();
  }

  #scrollIfFollowing() {
    this.#noticeScrolling();
    if (!this.#following) return;
    this.pane.scrollTop = this.pane.scrollHeight;
    this.#lastTop = this.pane.scrollTop;
  }
}

/** Cuts text in two near `at`, but never inside a surrogate pair. @param {string} text @param {number} at */
function split(text, at) {
  const cut = Math.max(0, at) + (at > 0 && /[\udc00-\udfff]/.test(text.charAt(at)) ? 1 : 0);
  return [text.slice(0, cut), text.slice(cut)];
}
