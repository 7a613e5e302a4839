// What a guest's descriptor can refer to, and the table of descriptors.

import { Errno } from "./errno.mjs";
import { fs } from "./node.mjs";

/** @typedef {import("./grants.mjs").Place} Place */
/** @typedef {Partial<import("node:fs").BigIntStats>} Status */

const MAX_DESCRIPTORS = 1024;
const PIPE_BYTES = 65536;

/** The guest's flags for `open`, which are x86-64 Linux's on every host. */
// biome-ignore format: a table is easier to read when compact
export const O = {
  RDONLY: 0, WRONLY: 1, RDWR: 2, ACCMODE: 3, CREAT: 0o100, EXCL: 0o200, TRUNC: 0o1000, APPEND: 0o2000,
  NONBLOCK: 0o4000, DIRECTORY: 0o200000, NOFOLLOW: 0o400000,
};
export const POLL = { IN: 1, OUT: 4, ERR: 8, HUP: 16, NVAL: 32 };

/** @param {Place} place @returns {Status} */
export function statusOf(place) {
  return place.host ? fs.lstatSync(place.host, { bigint: true }) : { mode: 0o40555n, nlink: 2n };
}

export class Stream {
  references = 0;
  /** @type {number | null} Null where seeking means nothing. */
  position = null;

  /** @param {number} flags */
  constructor(flags) {
    this.flags = flags;
  }

  /** @param {Buffer} _into @param {number | null} _position @returns {number} */
  read(_into, _position) {
    throw new Errno("EBADF");
  }

  /** @param {Buffer} _from @param {number | null} _position @returns {number} */
  write(_from, _position) {
    throw new Errno("EBADF");
  }

  /** @returns {Status} */
  status() {
    return { mode: 0o10600n, nlink: 1n };
  }

  /** Node cannot poll without its event loop, so by default a stream is ready and the call itself waits. */
  events() {
    return POLL.IN | POLL.OUT;
  }

  close() {}
}

/** A descriptor of the Node process. Node has no `lseek`, so the position is kept here. */
export class HostFile extends Stream {
  /**
   * @param {number} fd
   * @param {number} flags
   * @param {Place} [place] Absent for an inherited descriptor, which is never closed.
   */
  constructor(fd, flags, place) {
    super(flags);
    this.fd = fd;
    this.place = place;
    if ((place || flags === O.RDONLY) && fs.fstatSync(fd).isFile()) this.position = 0;
  }

  /** @override @param {Buffer} into @param {number | null} position */
  read(into, position) {
    return fs.readSync(this.fd, into, 0, into.length, position);
  }

  /** @override @param {Buffer} from @param {number | null} position */
  write(from, position) {
    return fs.writeSync(this.fd, from, 0, from.length, position);
  }

  /** @override */
  status() {
    return fs.fstatSync(this.fd, { bigint: true });
  }

  /** @override */
  close() {
    if (this.place) fs.closeSync(this.fd);
  }
}

export class Folder extends Stream {
  /** @override @type {number} An index into `entries`. */
  position = 0;
  /** @type {{name: string, type: number}[]} */
  entries = [];

  /** @param {Place} place @param {() => Place} find Looks it up again, since it may have been moved. */
  constructor(place, find) {
    super(O.RDONLY | O.DIRECTORY);
    this.path = place.guest;
    this.find = find;
  }

  /** @override @returns {number} */
  read() {
    throw new Errno("EISDIR");
  }

  /** @override */
  status() {
    return statusOf(this.find());
  }
}

/** One end of a pipe that lives in this process. With no other thread to wait for, it never blocks. */
export class PipeEnd extends Stream {
  /** @param {number} flags @param {{data: Buffer, ends: number}} pipe */
  constructor(flags, pipe) {
    super(flags);
    this.pipe = pipe;
  }

  static pair() {
    const pipe = { data: Buffer.alloc(0), ends: 2 };
    return [new PipeEnd(O.RDONLY, pipe), new PipeEnd(O.WRONLY, pipe)];
  }

  /** @override @param {Buffer} into */
  read(into) {
    if (this.flags & O.WRONLY) throw new Errno("EBADF");
    if (this.pipe.data.length === 0 && this.pipe.ends === 2) throw new Errno("EAGAIN");
    const count = this.pipe.data.copy(into);
    this.pipe.data = this.pipe.data.subarray(count);
    return count;
  }

  /** @override @param {Buffer} from */
  write(from) {
    if (!(this.flags & O.WRONLY)) throw new Errno("EBADF");
    if (this.pipe.ends < 2) throw new Errno("EPIPE");
    const taken = from.subarray(0, PIPE_BYTES - this.pipe.data.length);
    if (taken.length === 0) throw new Errno("EAGAIN");
    this.pipe.data = Buffer.concat([this.pipe.data, taken]);
    return taken.length;
  }

  /** @override */
  events() {
    const { data, ends } = this.pipe;
    if (this.flags & O.WRONLY) return (data.length < PIPE_BYTES ? POLL.OUT : 0) | (ends < 2 ? POLL.ERR : 0);
    return (data.length > 0 ? POLL.IN : 0) | (ends < 2 ? POLL.HUP : 0);
  }

  /** @override */
  close() {
    this.pipe.ends--;
  }
}

/** The guest has its own descriptor numbers, so it cannot refer to one of Node's. */
export class Descriptors {
  /** @type {Map<number, Stream>} */
  open = new Map();

  /** @param {number[]} inherited The process's descriptors that the guest gets, under the same numbers. */
  constructor(inherited) {
    for (const fd of inherited) {
      const flags = fs.fstatSync(fd).isFile() ? O.RDONLY : O.RDWR;
      this.set(fd, new HostFile(fd, [O.RDONLY, O.WRONLY, O.WRONLY][fd] ?? flags));
    }
  }

  /** @param {number} fd */
  get(fd) {
    const stream = this.open.get(fd);
    if (!stream) throw new Errno("EBADF");
    return stream;
  }

  /** @param {number} [lowest] */
  nextFree(lowest = 0) {
    if (lowest < 0) throw new Errno("EINVAL");
    let fd = lowest;
    while (this.open.has(fd)) fd++;
    if (fd >= MAX_DESCRIPTORS) throw new Errno("EMFILE");
    return fd;
  }

  /** @param {number} fd @param {Stream} stream */
  set(fd, stream) {
    if (fd < 0 || fd >= MAX_DESCRIPTORS) throw new Errno("EBADF");
    stream.references++;
    if (this.open.has(fd)) this.close(fd);
    this.open.set(fd, stream);
    return fd;
  }

  /** @param {number} fd */
  close(fd) {
    const stream = this.get(fd);
    this.open.delete(fd);
    if (--stream.references === 0) stream.close();
  }
}
