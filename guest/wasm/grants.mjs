// Maps the guest's paths to the host's. A grant is a host file or folder that the guest may use, and the guest
// can reach nothing else.

import { Errno } from "./errno.mjs";
import { fs } from "./node.mjs";

const MAX_LINKS = 40;
const MAX_PATH_BYTES = 4096;

/** @typedef {{guest: string, host: string, writable?: boolean}} Grant */

/**
 * Where a path leads. A folder that exists only to hold grants has no `host`.
 * @typedef {{guest: string, host: Buffer | null, writable: boolean, isGrant: boolean}} Place
 */

/** Paths are Latin-1 strings: one character for each byte. @param {string} text */
export const asBytes = (text) => Buffer.from(text).toString("latin1");

/** @param {string} folder */
const prefixOf = (folder) => (folder === "/" ? "/" : `${folder}/`);

/** @param {string} path */
const parentOf = (path) => path.slice(0, path.lastIndexOf("/")) || "/";

export class Grants {
  /** @param {Grant[]} grants Those that are missing on the host are left out. */
  constructor(grants) {
    this.grants = grants
      .filter((grant) => fs.existsSync(grant.host))
      .map(({ guest, host, writable = false }) => ({
        guest: asBytes(guest),
        host: fs.realpathSync.native(host, "latin1"),
        writable,
      }))
      .sort((a, b) => b.guest.length - a.guest.length);
  }

  /**
   * The names directly in `folder` that are grants or lead to one.
   * @param {string} folder
   */
  namesIn(folder) {
    const prefix = prefixOf(folder);
    const beneath = this.grants.filter((grant) => grant.guest.startsWith(prefix));
    return [...new Set(beneath.map((grant) => grant.guest.slice(prefix.length).split("/")[0]))];
  }

  /**
   * @param {string} guest An absolute path that passes through no link.
   * @returns {Place}
   */
  #place(guest) {
    if (guest.length >= MAX_PATH_BYTES) throw new Errno("ENAMETOOLONG");
    const grant = this.grants.find((each) => guest === each.guest || guest.startsWith(prefixOf(each.guest)));
    if (grant) {
      const host = Buffer.from(grant.host + guest.slice(grant.guest.length), "latin1");
      return { guest, host, writable: grant.writable, isGrant: guest === grant.guest };
    }
    if (this.namesIn(guest).length === 0) throw new Errno("ENOENT");
    return { guest, host: null, writable: false, isGrant: false };
  }

  /**
   * Follows links here, one name at a time, so that the kernel never follows one out of a grant. The guest
   * has one thread and no other process, so nothing changes between this and the use of the answer.
   * @param {string} path Absolute. Its last name need not exist.
   * @param {boolean} followLast
   * @returns {Place}
   */
  resolve(path, followLast) {
    const pending = path.split("/").reverse();
    let here = "/";
    for (let links = 0; pending.length > 0; ) {
      const name = /** @type {string} */ (pending.pop());
      if (name === "..") here = parentOf(here);
      if (name === "" || name === "." || name === "..") continue;
      if (pending.length === 0 && !followLast) return this.#place(prefixOf(here) + name);
      const next = this.#place(prefixOf(here) + name);
      const target = linkTarget(next, pending);
      if (target === null) {
        here = next.guest;
        continue;
      }
      if (++links > MAX_LINKS) throw new Errno("ELOOP");
      if (target.startsWith("/")) here = "/";
      pending.push(...target.split("/").reverse());
    }
    return this.#place(here);
  }
}

/**
 * The target of the link at `place`, or null if it is not a link.
 * @param {Place} place
 * @param {string[]} pending The names still to walk.
 */
function linkTarget(place, pending) {
  if (!place.host) return null;
  const status = fs.lstatSync(place.host, { throwIfNoEntry: false });
  if (status?.isSymbolicLink()) return fs.readlinkSync(place.host, "latin1");
  if (!status && pending.some((name) => name !== "")) throw new Errno("ENOENT");
  if (status && !status.isDirectory() && pending.length > 0) throw new Errno("ENOTDIR");
  return null;
}

/**
 * The host path of a place that is about to be changed.
 * @param {Place} place
 */
export function forWriting(place) {
  if (!place.host || !place.writable) throw new Errno("EROFS");
  return place.host;
}

/**
 * The host path of a place whose name is about to be removed or replaced.
 * @param {Place} place
 */
export function forUnlinking(place) {
  if (place.isGrant) throw new Errno("EBUSY");
  return forWriting(place);
}
