// The playground page. `make web` bundles this folder and its libraries into dist/playground.js.

import { OptionError, prepare, run } from "../hutch.js";
import { element, save } from "./dom.js";
import { loadDraft, saveDraft } from "./draft.js";
import { Editor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { OutputPane } from "./output.js";
import { showFailure, showProgress, showResult, showStatus } from "./status.js";
import { Uploads } from "./uploads.js";
import { fileList } from "./written.js";

const FIELDS = ["stdin", "timeout", "memory"];

const draft = loadDraft();
const editor = new Editor(element("code"), draft?.editor ?? { doc: EXAMPLES.Primes }, keepDraft);
const output = new OutputPane(element("output"), element("follow"));
const uploads = new Uploads(element("uploads"));

/** @type {AbortController | null} */
let running = null;
let hasRun = false;

const fieldValues = () => Object.fromEntries(FIELDS.map((id) => [id, element(id).value]));

function keepDraft() {
  saveDraft({ editor: editor.toJSON(), fields: fieldValues() });
}

/** On a small screen, the inputs take the editor's place. @param {boolean} shown */
function showInputs(shown) {
  element("toggle").ariaExpanded = String(shown);
  element("program").classList.toggle("inputs-shown", shown);
}

/** @param {unknown} error */
function refuse(error) {
  showFailure(error);
  const field = error instanceof OptionError && FIELDS.find((id) => error.message.startsWith(`${id}:`));
  if (!field) return;
  showInputs(true);
  element(field).ariaInvalid = "true";
  element(field).focus();
}

/** The last run's output and files stay until another program really starts. @param {import("../hutch.d.ts").Progress} progress */
function advance(progress) {
  showProgress(progress);
  if (progress.stage !== "running") return;
  output.clear();
  element("save-output").hidden = true;
}

/** @param {import("../hutch.d.ts").Result} result */
function finish(result) {
  if (Object.keys(result.files).length > 0) output.append(fileList(result.files));
  output.draw();
  element("save-output").hidden = output.transcript.length === 0;
  showResult(result);
  // If this fails, the next run says why.
  prepare().catch(() => {});
}

/** @param {AbortController | null} controller */
function setRunning(controller) {
  running = controller;
  element("run").disabled = controller !== null;
  element("stop").disabled = controller === null;
}

async function runProgram() {
  if (running) return;
  const controller = new AbortController();
  setRunning(controller);
  hasRun = true;
  for (const id of FIELDS) element(id).ariaInvalid = null;
  try {
    finish(
      await run(editor.text, {
        ...fieldValues(),
        ...(await uploads.runOptions()),
        signal: controller.signal,
        on_progress: advance,
        on_output: (stream, text) => output.write(stream, text),
        on_display: (display) => output.display(display),
      }),
    );
  } catch (error) {
    refuse(error);
  } finally {
    setRunning(null);
  }
}

/** @param {string} id @param {() => void} action */
const onClick = (id, action) => element(id).addEventListener("click", action);

for (const id of FIELDS) {
  element(id).value = draft?.fields?.[id] ?? element(id).value;
  element(id).addEventListener("input", keepDraft);
}

element("example").append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
element("example").addEventListener("change", () => {
  editor.replace(EXAMPLES[element("example").value]);
  // Back to the menu's title, so that the same example can be chosen again.
  element("example").value = "";
  showInputs(false);
  editor.view.focus();
});
onClick("undo", () => editor.undo());
onClick("redo", () => editor.redo());
onClick("save-code", () => save("main.py", [editor.text]));
onClick("save-output", () => save("output.txt", output.transcript));
onClick("toggle", () => showInputs(element("toggle").ariaExpanded !== "true"));
onClick("stop", () => running?.abort());

onClick("add-files", () => element("upload").click());
element("upload").addEventListener("change", () => {
  uploads.add([...(element("upload").files ?? [])]);
  element("upload").value = "";
});
// By default, the browser would leave the page to open a dropped file.
addEventListener(
  "dragover",
  (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
);
addEventListener(
  "drop",
  (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    uploads.add([...event.dataTransfer.files]);
    showInputs(true);
  },
  { capture: true },
);

element("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  runProgram();
});
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runProgram();
});

// Once Run has been pressed, the run reports its own progress.
prepare({ on_progress: (progress) => hasRun || showProgress(progress) }).then(
  () => hasRun || showStatus("ready"),
  (error) => hasRun || showFailure(error),
);
