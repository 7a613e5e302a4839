// Node's modules, by `require`: an `import` of one runs all its lazy getters, which slows every start.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** @type {typeof import("node:fs")} */
export const fs = require("node:fs");

/** @type {typeof import("node:worker_threads")} */
export const threads = require("node:worker_threads");

/** @type {typeof import("node:os")} */
export const os = require("node:os");
