// Checks a run's options and turns them into the job that the workers get.

import { OptionError } from "./errors.js";
import { LIMITS } from "./table.js";

const CALLBACKS = /** @type {const} */ (["on_output", "on_display", "on_progress"]);
const INPUTS = ["stdin", "args", "env", "files", "collect", ...CALLBACKS, "signal", "pyodide_url"];
const NAMES = [...Object.keys(LIMITS), ...INPUTS];
// A decimal number and a unit, as src/untrusted/quantity_text.c reads them. A test compares the two.
const QUANTITY = /^[ \t]*([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)[ \t]*([a-z]*)[ \t\r\n]*$/i;

/** A limit's value in microseconds or bytes. @param {keyof typeof LIMITS} name @param {unknown} given */
export function limit(name, given) {
  const { quantity, min, max } = LIMITS[name];
  const value = given ?? LIMITS[name].default;
  const parts = typeof value === "string" || typeof value === "number" ? QUANTITY.exec(String(value)) : null;
  const factor = parts && quantity.factors.get(parts[2].toLowerCase());
  if (!factor) throw new OptionError(`${name}: cannot read "${String(value)}"; give ${quantity.example}`);
  const amount = Math.round(Number(parts[1]) * factor);
  if (amount < min.amount || amount > max.amount)
    throw new OptionError(`${name}: ${value} is out of range; give from ${min.text} to ${max.text}`);
  return amount;
}

/** @param {string} name @param {unknown} value */
function bytes(name, value) {
  if (typeof value === "string") return new TextEncoder().encode(value);
  // A copy, or the guest would be sent the whole buffer that a view is part of.
  if (value instanceof Uint8Array) return new Uint8Array(value);
  throw new OptionError(`${name} must be a string or a Uint8Array`);
}

/** @param {string} name @param {unknown} value @returns {string[]} */
function strings(name, value) {
  if (Array.isArray(value) && value.every((item) => typeof item === "string" && !item.includes("\0")))
    return [...value];
  throw new OptionError(`${name} must hold only strings, with no NUL in them`);
}

/** @param {string} name @param {unknown} value @returns {[string, unknown][]} */
function entries(name, value) {
  if (Object.prototype.toString.call(value) !== "[object Object]")
    throw new OptionError(`${name} must be a plain object`);
  return Object.entries(/** @type {object} */ (value));
}

/** @param {unknown} env */
function variables(env) {
  return entries("env", env).map((pair) => {
    if (pair[0] === "" || pair[0].includes("="))
      throw new OptionError(`env: "${pair[0]}" is not a variable's name`);
    return strings("env", pair);
  });
}

/** @param {unknown} files @returns {[string, Uint8Array][]} */
function workspace(files) {
  const cleaned = entries("files", files).map(([path, data]) => {
    const names = path.split("/").filter((name) => name !== "" && name !== ".");
    if (path.startsWith("/") || path.includes("\0") || names.includes("..") || names.length === 0) {
      throw new OptionError(`files: "${path}" must be a relative path that stays inside the workspace`);
    }
    return /** @type {[string, Uint8Array]} */ ([names.join("/"), bytes(`files: "${path}"`, data)]);
  });
  const folders = new Set(
    cleaned.flatMap(([path]) => [...path.matchAll(/\//g)].map((at) => path.slice(0, at.index))),
  );
  const clash = cleaned.find(([path]) => folders.has(path));
  if (clash) throw new OptionError(`files: "${clash[0]}" is both a file and a folder`);
  return cleaned;
}

/** @param {unknown} collect */
function globs(collect) {
  const patterns = strings("collect", collect);
  const outside = patterns.find((glob) => /^(\.\/*)*$|^\/|(^|\/)\.\.(\/|$)/.test(glob));
  if (outside !== undefined)
    throw new OptionError(`collect: "${outside}" must be a glob inside the workspace`);
  return patterns;
}

/** @param {import("./hutch.d.ts").RunOptions} options */
export function checkCallbacks(options) {
  const wrong = CALLBACKS.find((name) => options[name] != null && typeof options[name] !== "function");
  if (wrong) throw new OptionError(`${wrong} must be a function`);
}

/** @param {unknown} code @param {import("./hutch.d.ts").RunOptions} options */
export function parseJob(code, options) {
  if (typeof code !== "string") throw new OptionError("code must be a string");
  const unknown = entries("options", options).find(([name]) => !NAMES.includes(name));
  if (unknown)
    throw new OptionError(`"${unknown[0]}" is not an option in JavaScript; there are ${NAMES.join(", ")}`);
  checkCallbacks(options);
  if (options.signal && !(options.signal instanceof AbortSignal))
    throw new OptionError("signal must be an AbortSignal");
  return {
    code: bytes("code", code),
    timeoutMs: Math.ceil(limit("timeout", options.timeout) / 1000),
    memoryBytes: limit("memory", options.memory),
    outputBytes: limit("output", options.output),
    stdin: bytes("stdin", options.stdin ?? ""),
    args: strings("args", options.args ?? []),
    env: variables(options.env ?? {}),
    files: workspace(options.files ?? {}),
    collect: globs(options.collect ?? ["**"]),
  };
}

/** @typedef {ReturnType<typeof parseJob>} Job */
