// Generated from src/options/table.toml. Edit that, and run `make generate`.
// The limits that the browser has, and their units. Amounts are in microseconds or bytes.

const duration = {
  example: "seconds, or a duration such as 500ms or 2m",
  factors: new Map([
    ["d", 86400000000],
    ["day", 86400000000],
    ["days", 86400000000],
    ["h", 3600000000],
    ["hr", 3600000000],
    ["hour", 3600000000],
    ["hours", 3600000000],
    ["m", 60000000],
    ["min", 60000000],
    ["mins", 60000000],
    ["minute", 60000000],
    ["minutes", 60000000],
    ["s", 1000000],
    ["sec", 1000000],
    ["secs", 1000000],
    ["second", 1000000],
    ["seconds", 1000000],
    ["ms", 1000],
    ["us", 1],
    ["", 1000000],
  ]),
};

const size = {
  example: "bytes, or a size such as 256m or 1.5GB",
  factors: new Map([
    ["t", 1099511627776],
    ["tb", 1099511627776],
    ["ti", 1099511627776],
    ["tib", 1099511627776],
    ["g", 1073741824],
    ["gb", 1073741824],
    ["gi", 1073741824],
    ["gib", 1073741824],
    ["m", 1048576],
    ["mb", 1048576],
    ["mi", 1048576],
    ["mib", 1048576],
    ["k", 1024],
    ["kb", 1024],
    ["ki", 1024],
    ["kib", 1024],
    ["b", 1],
    ["byte", 1],
    ["bytes", 1],
    ["", 1],
  ]),
};

export const LIMITS = {
  timeout: {
    quantity: duration,
    default: "30s",
    min: { text: "1us", amount: 1 },
    max: { text: "24d", amount: 2073600000000 },
  },
  memory: {
    quantity: size,
    default: "512m",
    min: { text: "8m", amount: 8388608 },
    max: { text: "4g", amount: 4294967296 },
  },
  output: {
    quantity: size,
    default: "8m",
    min: { text: "1", amount: 1 },
    max: { text: "256m", amount: 268435456 },
  },
};

/** @type {Partial<Record<import("./hutch.d.ts").Status, keyof typeof LIMITS>>} */
export const LIMIT_OF_STATUS = {
  timeout: "timeout",
  memory_limit: "memory",
  output_limit: "output",
};
