// The playground page. All that comes from a guest goes in through `textContent`.

import { prepare, run } from "./hutch.js";

// Laying out more text than this would make the page stutter.
const MAX_SHOWN_CHARACTERS = 50_000;
const MAX_SHOWN_PIECES = 500;

/** @type {Record<string, string>} */
const EXAMPLES = {
  Primes: `import time

def primes():
    found, n = [], 2
    while True:
        if all(n % p for p in found):
            found.append(n)
            yield n
        n += 1

for rank, prime in zip(range(1, 13), primes()):
    print(f"{rank:>2}  {prime:>3}  {'#' * prime}")
    time.sleep(0.1)
`,
  "Endless loop": 'print("This never ends by itself.")\nwhile True:\n    pass\n',
  "Memory hog": "kept = [bytearray(2**20) for _ in range(1000)]\n",
  "Reach for the page": `import js

print("origin:", js.self.origin)
for name in ("document", "localStorage", "parent"):
    print(f"{name}:", getattr(js, name, "out of reach"))
`,
  Exception: "def mean(xs):\n    return sum(xs) / len(xs)\n\nprint(mean([]))\n",
};

/** @type {Record<import("./hutch.d.ts").Status, [tone: string, explanation: string]>} */
const VERDICTS = {
  ok: ["good", "Finished"],
  error: ["bad", "Failed"],
  crashed: ["bad", "The interpreter crashed"],
  timeout: ["limit", "Stopped at the time limit"],
  memory_limit: ["limit", "Stopped at the memory limit"],
  output_limit: ["limit", "Stopped at the output limit"],
  cancelled: ["limit", "Stopped by you"],
};

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const [editor, output, example] = ["code", "output", "example"].map(element);

/** @type {AbortController | null} */
let running = null;
let outputWasCut = false;
let tabLeavesEditor = false;

/** @param {string} word @param {string} [tone] @param {string} [details] */
function showVerdict(word, tone = "", details = "") {
  element("verdict").textContent = word;
  element("verdict").dataset.tone = tone;
  element("details").textContent = details;
}

/** @param {string} stream @param {string} text */
function showOutput(stream, text) {
  const piece = document.createElement("span");
  piece.className = stream;
  piece.textContent = text.slice(-MAX_SHOWN_CHARACTERS);
  outputWasCut ||= text.length > MAX_SHOWN_CHARACTERS;
  if (output.childElementCount === 0) requestAnimationFrame(follow);
  output.append(piece);
  while (output.childElementCount > MAX_SHOWN_PIECES || output.textContent.length > MAX_SHOWN_CHARACTERS) {
    output.firstChild?.remove();
    outputWasCut = true;
  }
}

/** Keeps the end in view, once a frame, since asking for the height forces a layout. */
function follow() {
  output.scrollTop = output.scrollHeight;
  if (running) requestAnimationFrame(follow);
}

/** @param {import("./hutch.d.ts").Result} result */
function showResult(result) {
  const [tone, explanation] = VERDICTS[result.status];
  const files = Object.keys(result.files).length;
  const details = [
    explanation,
    result.exit_code !== null && `exit code ${result.exit_code}`,
    `${Math.round(result.usage.wall_ms)} ms`,
    files > 0 && `${files} file${files > 1 ? "s" : ""} written`,
    outputWasCut && "only the end of the output is shown",
    result.sandbox.python && `Python ${result.sandbox.python}`,
  ];
  showVerdict(result.status, tone, details.filter(Boolean).join(" · "));
}

/** @param {unknown} error */
const showFailure = (error) =>
  showVerdict("not run", "bad", error instanceof Error ? error.message : String(error));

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
  output.replaceChildren();
  outputWasCut = false;
  showVerdict("running");
  const [timeout, memory, stdin] = ["timeout", "memory", "stdin"].map((id) => element(id).value);
  const options = { timeout, memory, stdin, signal: controller.signal, on_output: showOutput };
  await run(editor.value, options).then(showResult, showFailure);
  setRunning(null);
  // If this fails, the next run says why.
  prepare().catch(() => {});
}

/** Tab indents and Enter keeps the indentation. @param {KeyboardEvent} event */
function edit(event) {
  const plain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
  const line =
    editor.value
      .slice(0, editor.selectionStart ?? 0)
      .split("\n")
      .at(-1) ?? "";
  const newLine = `\n${/^ */.exec(line)?.[0]}${line.endsWith(":") ? "    " : ""}`;
  const text = event.key === "Enter" ? newLine : event.key === "Tab" && !tabLeavesEditor ? "    " : null;
  tabLeavesEditor = event.key === "Escape";
  // The one way to insert text that keeps the browser's undo history.
  if (plain && text && document.execCommand("insertText", false, text)) event.preventDefault();
}

example.append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
example.addEventListener("change", () => {
  editor.value = EXAMPLES[example.value];
});
editor.value ||= EXAMPLES[example.value];
editor.addEventListener("keydown", edit);
element("stop").addEventListener("click", () => running?.abort());
element("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  runProgram();
});
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runProgram();
});
showVerdict("loading Python");
prepare().then(
  () => element("verdict").textContent === "loading Python" && showVerdict("ready"),
  showFailure,
);
