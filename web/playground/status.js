// The badge and the line that say what the run is doing, or how it ended.

import { element, sizeText } from "./dom.js";

/** @type {Record<import("../hutch.d.ts").Status, [tone: string, explanation: string]>} */
const VERDICTS = {
  ok: ["good", "Finished"],
  error: ["bad", "Failed"],
  crashed: ["bad", "The interpreter crashed"],
  timeout: ["limit", "Stopped at the time limit"],
  memory_limit: ["limit", "Stopped at the memory limit"],
  output_limit: ["limit", "Stopped at the output limit"],
  cancelled: ["limit", "Stopped by you"],
};

/** @param {string} word @param {string} [tone] @param {string} [details] */
export function showStatus(word, tone = "", details = "") {
  // A screen reader announces every change to the badge.
  if (element("verdict").textContent !== word) element("verdict").textContent = word;
  element("verdict").dataset.tone = tone;
  element("details").textContent = details;
}

/** @param {import("../hutch.d.ts").Progress} progress */
export function showProgress({ stage, bytes }) {
  if (stage === "running") showStatus("running");
  else if (stage === "starting") showStatus("loading Python", "", "Starting the interpreter");
  else showStatus("loading Python", "", `Downloaded ${sizeText(bytes)} of about 13 MB`);
}

/** @param {import("../hutch.d.ts").Result} result */
export function showResult({ status, exit_code, usage, truncated, error, sandbox }) {
  const [tone, explanation] = VERDICTS[status];
  const endedByItself = usage.peak_memory_bytes !== null;
  const cut = endedByItself
    ? "some files or displays were left out: a run returns at most 1,000 of each, and 8 MB of files"
    : "the last of the output was lost";
  const details = [
    explanation,
    exit_code !== null && `exit code ${exit_code}`,
    `${Math.round(usage.wall_ms)} ms`,
    truncated && cut,
    !endedByItself && usage.wall_ms > 0 && "any files that it wrote are lost",
    error?.type === "ModuleNotFoundError" &&
      "only the standard library is here, but you can add pure-Python wheels under Inputs",
    error?.type === "EOFError" && "input() reads the text under Inputs",
    sandbox.python && `Python ${sandbox.python}`,
  ];
  showStatus(status, tone, details.filter(Boolean).join(" · "));
}

/** @param {unknown} error */
export function showFailure(error) {
  showStatus("not run", "bad", error instanceof Error ? error.message : String(error));
}
