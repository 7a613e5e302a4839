// The code editor.

import { autocompletion } from "@codemirror/autocomplete";
import { historyField, indentLess, indentMore, isolateHistory, redo, undo } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { countColumn, EditorState, Prec } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { basicSetup } from "codemirror";

const INDENT = "    ";
const SAVED_FIELDS = { history: historyField };

// The style sheet gives each a light and a dark value.
const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--keyword)" },
  { tag: [tags.string, tags.escape], color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--limit)" },
  { tag: [tags.function(tags.definition(tags.variableName)), tags.className], color: "var(--name)" },
  { tag: tags.comment, color: "var(--quiet)", fontStyle: "italic" },
]);

/** Indents the selected lines, or with no selection inserts spaces up to the next tab stop. @param {EditorView} view */
function tab(view) {
  const { selection, doc } = view.state;
  if (selection.ranges.some((range) => !range.empty)) return indentMore(view);
  const { head } = selection.main;
  const column = countColumn(doc.sliceString(doc.lineAt(head).from, head), INDENT.length);
  view.dispatch(view.state.replaceSelection(INDENT.slice(column % INDENT.length)), { userEvent: "input" });
  return true;
}

export class Editor {
  /**
   * @param {HTMLElement} parent
   * @param {import("./draft.js").Draft["editor"]} saved
   * @param {() => void} onChange
   */
  constructor(parent, saved, onChange) {
    const extensions = [
      // The page runs the program on this key, so the editor must not insert a line.
      Prec.high(keymap.of([{ key: "Mod-Enter", run: () => true }])),
      basicSetup,
      // Only on Ctrl+Space. Otherwise Enter after `x = a` would accept `abs`, and not start a line.
      autocompletion({ activateOnTyping: false }),
      keymap.of([{ key: "Tab", run: tab, shift: indentLess }]),
      python(),
      indentUnit.of(INDENT),
      syntaxHighlighting(COLOURS),
      EditorView.contentAttributes.of({ "aria-label": "main.py" }),
      EditorView.darkTheme.of(matchMedia("(prefers-color-scheme: dark)").matches),
      EditorView.updateListener.of((update) => update.docChanged && onChange()),
    ];
    let state;
    try {
      state = EditorState.fromJSON(saved, { extensions }, SAVED_FIELDS);
    } catch {
      // Only the text was saved, or another version of CodeMirror saved the rest.
      state = EditorState.create({ doc: saved.doc, extensions });
    }
    this.view = new EditorView({ state, parent });
  }

  get text() {
    return this.view.state.doc.toString();
  }

  /** Replaces all the text, as one step that undo takes back. @param {string} insert */
  replace(insert) {
    this.view.dispatch({
      changes: { from: 0, to: this.view.state.doc.length, insert },
      selection: { anchor: 0 },
      annotations: isolateHistory.of("full"),
      scrollIntoView: true,
    });
  }

  undo() {
    undo(this.view);
  }

  redo() {
    redo(this.view);
  }

  toJSON() {
    return this.view.state.toJSON(SAVED_FIELDS);
  }
}
