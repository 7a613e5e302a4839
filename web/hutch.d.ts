/** Seconds, or text such as `500ms` or `2m`. */
export type Duration = number | string;
/** Bytes, or text such as `256m` or `1.5 GB` (powers of 1024). */
export type Size = number | string;

// Start of generated code, from src/options/table.toml and src/protocol/schema.toml. Run `make generate`.
export interface Limits {
  /** Wall clock, from when the program starts. From `1us` to `24d`. Default: `30s`. */
  timeout?: Duration;
  /** The interpreter's WebAssembly memory. From `8m` to `4g`. Default: `512m`. */
  memory?: Size;
  /** stdout, stderr and `outputs` together, and separately the files returned. From `1` to `256m`. Default: `8m`. */
  output?: Size;
}

export type Status = "ok" | "error" | "crashed" | "timeout" | "memory_limit" | "output_limit" | "cancelled";
// End of generated code.

/** What a program gave to `display`, by MIME type. Binary data is base64 text. None of it is safe to use as markup. */
export type Display = { "text/plain": string } & Record<string, unknown>;

export interface Progress {
  /** Only `run` reaches `running`. */
  stage: "downloading" | "starting" | "running";
  /** How much has been downloaded, of about 13 MB. */
  bytes: number;
}

export interface PrepareOptions {
  /** Called at once, and then whenever the stage or the count of bytes changes. */
  on_progress?: (progress: Progress) => void;
  /** The folder that holds the files of the `pyodide` npm package. Default: `node_modules/pyodide/` beside this module. */
  pyodide_url?: string | URL;
}

export interface RunOptions extends PrepareOptions, Limits {
  stdin?: string | Uint8Array;
  args?: string[];
  env?: Record<string, string>;
  /** Written to `/workspace`, by relative path. */
  files?: Record<string, string | Uint8Array>;
  /** Globs of the files to return. Default: all. */
  collect?: string[];
  /** Called with output while the program runs. It is the guest's text: never treat it as markup. */
  on_output?: (stream: "stdout" | "stderr", text: string) => void;
  /** Called with each entry of `outputs` while the program runs, in order with `on_output`. */
  on_display?: (display: Display) => void;
  /** Ends the run with the status `cancelled`. */
  signal?: AbortSignal;
}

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
  outputs: Display[];
  /** Files made or changed in `/workspace`: path to base64. */
  files: Record<string, string>;
  /** CPU time is not measured. Memory is known only for a program that ended by itself. */
  usage: { wall_ms: number; cpu_ms: null; peak_memory_bytes: number | null };
  limits_hit: (keyof Limits)[];
  denied: [];
  sandbox: { isolation: "wasm"; layers: string[]; python: string | null; image: null; image_digest: null };
}

/** Whatever a guest does is a `Result`, never one of these. */
export class HutchError extends Error {}
/** An option or an input is wrong. */
export class OptionError extends HutchError {}
/** Pyodide could not be fetched or started, or this runtime cannot confine it. */
export class UnavailableError extends HutchError {}

/** Runs `code` as `python main.py` would, in an interpreter that nothing used before and nothing uses after. */
export function run(code: string, options?: RunOptions): Promise<Result>;

/** Starts one interpreter ahead of demand, for the next `run` to take. Resolves when it is ready. */
export function prepare(options?: PrepareOptions): Promise<void>;
