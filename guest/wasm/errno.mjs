// Error numbers as the guest's C library knows them: WASI's, not Linux's.

/** @type {Readonly<Record<string, number>>} */
// biome-ignore format: a table is easier to read when compact
const NUMBERS = {
  EACCES: 2, EAFNOSUPPORT: 5, EAGAIN: 6, EBADF: 8, EBUSY: 10, ECONNRESET: 15, EDQUOT: 19, EEXIST: 20,
  EFAULT: 21, EFBIG: 22, EINTR: 27, EINVAL: 28, EIO: 29, EISDIR: 31, ELOOP: 32, EMFILE: 33, EMLINK: 34,
  ENAMETOOLONG: 37, ENFILE: 41, ENODEV: 43, ENOENT: 44, ENOMEM: 48, ENOSPC: 51, ENOSYS: 52, ENOTDIR: 54,
  ENOTEMPTY: 55, ENOTTY: 59, ENXIO: 60, EOVERFLOW: 61, EPERM: 63, EPIPE: 64, ERANGE: 68, EROFS: 69,
  ESPIPE: 70, EXDEV: 75, ENOTSUP: 138,
};

/** Fails a system call. It has the shape of Node's own errors, so that one handler serves both. */
export class Errno {
  /** @param {string} code */
  constructor(code) {
    this.code = code;
  }
}

/**
 * The number for a failed call. Any other exception, such as a trap, is thrown on.
 * @param {any} error
 */
function numberOf(error) {
  const code = error?.code;
  if (typeof code !== "string") throw error;
  return NUMBERS[code] ?? (code.startsWith("ERR_") ? NUMBERS.EINVAL : NUMBERS.EIO);
}

/** @typedef {Record<string, (...args: any[]) => unknown>} Calls */

/**
 * @param {Calls} calls
 * @param {1 | -1} sign
 * @returns {Calls}
 */
function returningErrors(calls, sign) {
  /** @type {Calls} */
  const wrapped = {};
  for (const [name, call] of Object.entries(calls)) {
    wrapped[name] = (...args) => {
      try {
        return call(...args) ?? 0;
      } catch (error) {
        return sign * numberOf(error);
      }
    };
  }
  return wrapped;
}

/** Calls that fail with a negative number. @param {Calls} calls */
export const linuxStyle = (calls) => returningErrors(calls, -1);

/** Calls that fail with a positive number. @param {Calls} calls */
export const wasiStyle = (calls) => returningErrors(calls, 1);
