// Keeps what the user has typed across reloads and visits.

import { warn } from "./dom.js";

const KEY = "hutch-playground-1";
const UNSAVED = "This browser is not keeping your work. Download it before you leave.";

/** @typedef {{editor: {doc: string, selection?: unknown, history?: unknown}, fields: Record<string, string>}} Draft */

/** @param {Event} event */
const askBeforeLeaving = (event) => event.preventDefault();
let unsaved = false;

/** This tab's own draft, so that two tabs keep their programs apart, or else the newest of any tab. @returns {Draft | null} */
export function loadDraft() {
  try {
    const json = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "null";
    // From now on this tab has a draft of its own, whatever other tabs save.
    if (json !== "null") sessionStorage.setItem(KEY, json);
    const draft = JSON.parse(json);
    return typeof draft?.editor?.doc === "string" ? draft : null;
  } catch {
    return null;
  }
}

/** Returns false if storage is full or turned off. @param {Draft} draft */
function store(draft) {
  try {
    const json = JSON.stringify(draft);
    sessionStorage.setItem(KEY, json);
    localStorage.setItem(KEY, json);
    return true;
  } catch {
    return false;
  }
}

/** @param {Draft} draft */
export function saveDraft(draft) {
  // The undo history can be far larger than the program.
  const stored = store(draft) || store({ ...draft, editor: { doc: draft.editor.doc } });
  if (stored === !unsaved) return;
  unsaved = !stored;
  warn(unsaved ? UNSAVED : "");
  if (unsaved) addEventListener("beforeunload", askBeforeLeaving);
  else removeEventListener("beforeunload", askBeforeLeaving);
}
