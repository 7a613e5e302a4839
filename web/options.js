// Checks a run's options and turns them into the job that the workers get.

import { OptionError } from "./errors.js";

const NAMES = "timeout memory output stdin args env files collect on_output signal pyodide_url".split(" ");
/** @type {Record<string, number>} */
const DURATION_UNITS = { "": 1e3, ms: 1, s: 1e3, m: 60e3, h: 3600e3 };
const SIZE = /^([kmg])(?:i?b)?$|^b?$/;
// A timer set for longer than this fires at once.
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const MAX_MEMORY_BYTES = 2 ** 32;
// Output and files come back as strings, whose length engines limit.
const MAX_OUTPUT_BYTES = 2 ** 28;

/** @param {string} unit */
function sizeUnit(unit) {
  const match = SIZE.exec(unit);
  return match ? 1024 ** " kmg".indexOf(match[1] ?? " ") : NaN;
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {{scale: (unit: string) => number, max: number, expected: string}} kind
 */
function quantity(name, value, { scale, max, expected }) {
  const text = typeof value === "string" ? /^\s*(\d*\.?\d+)\s*([a-z]*)\s*$/.exec(value.toLowerCase()) : null;
  const amount =
    typeof value === "number" ? value * scale("") : text ? Number(text[1]) * scale(text[2]) : NaN;
  if (!(amount > 0 && amount <= max))
    throw new OptionError(`${name} must be ${expected}, not ${String(value)}`);
  return Math.ceil(amount);
}

/** @param {unknown} value */
const duration = (value) =>
  quantity("timeout", value, {
    scale: (unit) => DURATION_UNITS[unit],
    max: MAX_TIMEOUT_MS,
    expected: 'a positive number of seconds, or text such as "500ms", of at most 24 days',
  });

/** @param {string} name @param {unknown} value @param {number} max */
const size = (name, value, max) =>
  quantity(name, value, {
    scale: sizeUnit,
    max,
    expected: `a positive number of bytes, or text such as "64m", of at most ${max / 2 ** 20}m`,
  });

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

/** @param {unknown} code @param {import("./hutch.d.ts").RunOptions} options */
export function parseJob(code, options) {
  if (typeof code !== "string") throw new OptionError("code must be a string");
  const unknown = entries("options", options).find(([name]) => !NAMES.includes(name));
  if (unknown)
    throw new OptionError(`"${unknown[0]}" is not an option in the browser; there are ${NAMES.join(", ")}`);
  if (typeof (options.on_output ?? parseJob) !== "function")
    throw new OptionError("on_output must be a function");
  if (options.signal && !(options.signal instanceof AbortSignal))
    throw new OptionError("signal must be an AbortSignal");
  return {
    code: bytes("code", code),
    timeoutMs: duration(options.timeout ?? 30),
    memoryBytes: size("memory", options.memory ?? "512m", MAX_MEMORY_BYTES),
    outputBytes: size("output", options.output ?? "8m", MAX_OUTPUT_BYTES),
    stdin: bytes("stdin", options.stdin ?? ""),
    args: strings("args", options.args ?? []),
    env: variables(options.env ?? {}),
    files: workspace(options.files ?? {}),
    collect: globs(options.collect ?? ["**"]),
  };
}

/** @typedef {ReturnType<typeof parseJob>} Job */
