// The files that the user gives to the program. The browser keeps them across reloads and visits.

import { unzipSync } from "fflate";
import { createStore, del, entries, set } from "idb-keyval";
import { create, sizeText, warn } from "./dom.js";

// Each run copies them several times, and the `memory` limit does not cover them.
const MAX_TOTAL_BYTES = 128 << 20;
const PACKAGES = ".packages";

/** Python could import from the wheel itself, but many packages open their data files by path. @param {[string, Uint8Array]} wheel */
function unpack([name, bytes]) {
  try {
    const members = unzipSync(bytes, { filter: (member) => !member.name.endsWith("/") });
    return Object.entries(members).map(([path, data]) => [`${PACKAGES}/${path}`, data]);
  } catch (cause) {
    throw new Error(`${name} is not a wheel (${cause}). Remove it under Inputs`, { cause });
  }
}

export class Uploads {
  /** @type {Map<string, Uint8Array>} */
  #files = new Map();
  #store = createStore("hutch-playground-1", "uploads");
  /** Changes happen in turn, and a run waits for them. @type {Promise<unknown>} */
  #settled;

  /** @param {HTMLElement} list */
  constructor(list) {
    this.list = list;
    // If storage is turned off, `#keep` says so when there is something to lose.
    this.#settled = this.#restore().catch(() => {});
  }

  async #restore() {
    for (const [name, bytes] of await entries(this.#store)) this.#files.set(String(name), bytes);
    this.#draw();
  }

  /** @param {() => Promise<void>} change @param {string} problem */
  #inTurn(change, problem) {
    this.#settled = this.#settled.then(change).catch((error) => warn(`${problem}: ${error.message}`));
  }

  /** @param {Iterable<File>} files */
  add(files) {
    warn("");
    for (const file of files) this.#inTurn(() => this.#keep(file), `Cannot add ${file.name}`);
  }

  /** @param {File} file */
  async #keep(file) {
    const others = [...this.#files].filter(([name]) => name !== file.name);
    if (others.reduce((sum, [, bytes]) => sum + bytes.length, file.size) > MAX_TOTAL_BYTES)
      throw new Error(`the files may have ${sizeText(MAX_TOTAL_BYTES)} in all`);
    const bytes = new Uint8Array(await file.arrayBuffer());
    this.#files.set(file.name, bytes);
    try {
      await set(file.name, bytes, this.#store);
    } catch {
      warn(`This browser is not keeping ${file.name}. Add it again after a reload.`);
    }
    this.#draw();
  }

  /** @param {string} name */
  async #remove(name) {
    this.#files.delete(name);
    this.#draw();
    await del(name, this.#store);
  }

  #draw() {
    const items = [...this.#files].map(([name, bytes]) => {
      const onclick = () => this.#inTurn(() => this.#remove(name), `${name} may come back after a reload`);
      const remove = create("button", { type: "button", onclick, ariaLabel: `Remove ${name}` }, "×");
      return create("li", {}, create("span", {}, name), create("small", {}, sizeText(bytes.length)), remove);
    });
    this.list.replaceChildren(...items);
  }

  /** The options that give a run these files, and the packages of any wheels among them. */
  async runOptions() {
    await this.#settled;
    const files = [...this.#files];
    const packages = files.filter(([name]) => name.endsWith(".whl")).flatMap(unpack);
    return { files: Object.fromEntries([...files, ...packages]), env: { PYTHONPATH: PACKAGES } };
  }
}
