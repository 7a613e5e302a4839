/** Seconds, or text such as `500ms` or `2m`. */
export type Duration = number | string;
/** Bytes, or text such as `256m` or `1.5 GB` (powers of 1024). */
export type Size = number | string;

export interface PrepareOptions {
  /** The folder that holds the files of the `pyodide` npm package. Default: `node_modules/pyodide/` beside this module. */
  pyodide_url?: string | URL;
}

export interface RunOptions extends PrepareOptions {
  /** Wall clock, from when the program starts. Default: 30 seconds. */
  timeout?: Duration;
  /** The interpreter's WebAssembly memory. Default: `512m`. */
  memory?: Size;
  /** stdout and stderr together, and separately the files returned. Default: `8m`. */
  output?: Size;
  stdin?: string | Uint8Array;
  args?: string[];
  env?: Record<string, string>;
  /** Written to `/workspace`, by relative path. */
  files?: Record<string, string | Uint8Array>;
  /** Globs of the files to return. Default: all. */
  collect?: string[];
  /** Called with output while the program runs. It is the guest's text: never treat it as markup. */
  on_output?: (stream: "stdout" | "stderr", text: string) => void;
  /** Ends the run with the status `cancelled`. */
  signal?: AbortSignal;
}

export type Status = "ok" | "error" | "crashed" | "timeout" | "memory_limit" | "output_limit" | "cancelled";

/** The same shape as the JSON of `hutch run --json`. */
export interface Result {
  status: Status;
  exit_code: number | null;
  signal: null;
  session_ended: false;
  stdout: string;
  stderr: string;
  /** The exact bytes, only when they are not valid UTF-8. */
  stdout_base64?: string;
  stderr_base64?: string;
  truncated: boolean;
  error: { type: string; message: string; traceback: string } | null;
  value: null;
  outputs: [];
  /** Files made or changed in `/workspace`: path to base64. */
  files: Record<string, string>;
  /** A browser does not report CPU time. Memory is known only for a program that ended by itself. */
  usage: { wall_ms: number; cpu_ms: null; peak_memory_bytes: number | null };
  limits_hit: ("timeout" | "memory" | "output")[];
  denied: [];
  sandbox: { isolation: "wasm"; layers: string[]; python: string | null; image: null; image_digest: null };
}

/** Whatever a guest does is a `Result`, never one of these. */
export class HutchError extends Error {}
/** An option or an input is wrong. */
export class OptionError extends HutchError {}
/** Pyodide could not be fetched or started here. */
export class UnavailableError extends HutchError {}

/** Runs `code` as `python main.py` would, in an interpreter that nothing used before and nothing uses after. */
export function run(code: string, options?: RunOptions): Promise<Result>;

/** Starts one interpreter ahead of demand, for the next `run` to take. Resolves when it is ready. */
export function prepare(options?: PrepareOptions): Promise<void>;
