// System calls that name a file or describe one. Every path goes through `Grants.resolve`.

import { Errno, linuxStyle } from "./errno.mjs";
import { asBytes, forUnlinking, forWriting } from "./grants.mjs";
import { fs } from "./node.mjs";
import { Folder, HostFile, O, statusOf } from "./streams.mjs";

/** @typedef {import("./grants.mjs").Place} Place */
/** @typedef {import("./streams.mjs").Status} Status */

const AT = { FDCWD: -100, NOFOLLOW: 0x100, REMOVEDIR: 0x200, EMPTY_PATH: 0x1000 };
const UTIME = { NOW: 2 ** 30 - 1, OMIT: 2 ** 30 - 2 };
const ENTRY = { BYTES: 280, DEVICE: 2, FOLDER: 4, FILE: 8, LINK: 10 };
const [S_IFMT, S_IFDIR, S_IFLNK] = [0o170000, 0o40000, 0o120000];
const NANOSECONDS = 1_000_000_000n;
const STANDARD_STREAMS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];

/** @param {Status} status */
const typeOf = (status) => Number(status.mode) & S_IFMT;

/** The host's flags, which differ between processors. The last name is never followed. @param {number} flags */
function hostFlags(flags) {
  const { O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW, O_NOCTTY } = fs.constants;
  const pairs = [
    [O.CREAT, O_CREAT],
    [O.EXCL, O_EXCL],
    [O.TRUNC, O_TRUNC],
    [O.APPEND, O_APPEND],
  ];
  const always = (flags & O.ACCMODE) | O_NOFOLLOW | O_NOCTTY;
  return pairs.reduce((sum, [guest, host]) => sum | (flags & guest ? host : 0), always);
}

/** @param {Buffer} into A `struct stat`. @param {Status} status */
function putStatus(into, status) {
  into.fill(0);
  const words = [status.dev, status.mode, status.nlink, status.uid, status.gid, status.rdev];
  for (const [index, word = 0n] of words.entries())
    into.writeInt32LE(Number(BigInt.asIntN(32, word)), 4 * index);
  into.writeBigInt64LE(status.size ?? 0n, 24);
  into.writeInt32LE(4096, 32);
  into.writeInt32LE(Number(status.blocks ?? 0n) | 0, 36);
  for (const [index, time = 0n] of [status.atimeNs, status.mtimeNs, status.ctimeNs].entries()) {
    const fraction = ((time % NANOSECONDS) + NANOSECONDS) % NANOSECONDS;
    into.writeBigInt64LE((time - fraction) / NANOSECONDS, 40 + 16 * index);
    into.writeInt32LE(Number(fraction), 48 + 16 * index);
  }
  into.writeBigUInt64LE(BigInt.asUintN(64, status.ino ?? 0n), 88);
}

/** @param {Buffer} into A `struct statfs`. @param {Place} place */
function putSpace(into, place) {
  into.fill(0).writeInt32LE(255, 56);
  if (!place.host) return;
  const { bsize, blocks, bfree, bavail, files, ffree } = fs.statfsSync(place.host, { bigint: true });
  for (const offset of [4, 60]) into.writeInt32LE(Number(bsize), offset);
  for (const [index, count] of [blocks, bfree, bavail, files, ffree].entries()) {
    into.writeBigUInt64LE(count, 8 + 8 * index);
  }
}

/** Seconds for one `struct timespec` given to `utimensat`. @param {Buffer | null} time @param {bigint} oldNs */
function chosenTime(time, oldNs) {
  const nanoseconds = time?.readInt32LE(8);
  if (!time || nanoseconds === UTIME.NOW) return Date.now() / 1e3;
  if (nanoseconds === UTIME.OMIT) return Number(oldNs) / 1e9;
  return Number(time.readBigInt64LE()) + Number(nanoseconds) / 1e9;
}

/** @param {import("node:fs").Dirent} entry */
function entryType(entry) {
  if (entry.isDirectory()) return ENTRY.FOLDER;
  if (entry.isSymbolicLink()) return ENTRY.LINK;
  return entry.isFile() ? ENTRY.FILE : ENTRY.DEVICE;
}

/** As on Linux, given input is then read from its start. @param {import("./streams.mjs").Stream} stream */
function reopened(stream) {
  return stream instanceof HostFile && !stream.place ? new HostFile(stream.fd, stream.flags) : stream;
}

export class PathCalls {
  #umask = 0o022;

  /**
   * @param {import("./heap.mjs").Heap} heap
   * @param {import("./streams.mjs").Descriptors} descriptors
   * @param {import("./grants.mjs").Grants} grants
   * @param {string} cwd
   */
  constructor(heap, descriptors, grants, cwd) {
    this.heap = heap;
    this.descriptors = descriptors;
    this.grants = grants;
    this.cwd = asBytes(cwd);
  }

  /** @param {number} fd */
  #folder(fd) {
    const stream = this.descriptors.get(fd);
    if (!(stream instanceof Folder)) throw new Errno("ENOTDIR");
    return stream;
  }

  /** @param {number} fd */
  #placeOf(fd) {
    const stream = this.descriptors.get(fd);
    if (stream instanceof Folder) return stream.find();
    if (stream instanceof HostFile && stream.place) return this.grants.resolve(stream.place.guest, false);
    throw new Errno("EINVAL");
  }

  /** @param {number} dirfd @param {number} address @param {number} [flags] */
  #at(dirfd, address, flags = 0) {
    if (address === 0) return this.#placeOf(dirfd);
    const path = this.heap.text(address);
    if (path === "") throw new Errno("ENOENT");
    const base = path.startsWith("/") ? "" : dirfd === AT.FDCWD ? this.cwd : this.#folder(dirfd).path;
    return this.grants.resolve(`${base}/${path}`, !(flags & AT.NOFOLLOW));
  }

  /** @param {number} dirfd @param {number} path @param {number} flags @param {number} rest */
  open(dirfd, path, flags, rest) {
    const fd = this.descriptors.nextFree();
    const standard = STANDARD_STREAMS.indexOf(this.heap.text(path));
    if (standard >= 0) return this.descriptors.set(fd, reopened(this.descriptors.get(standard)));
    const place = this.#at(dirfd, path, flags & (O.NOFOLLOW | O.EXCL) ? AT.NOFOLLOW : 0);
    const changes = flags & (O.ACCMODE | O.CREAT | O.TRUNC);
    if (!changes && typeOf(statusOf(place)) === S_IFDIR) {
      return this.descriptors.set(fd, new Folder(place, () => this.grants.resolve(place.guest, false)));
    }
    if (flags & O.DIRECTORY) throw new Errno(changes ? "ENOTSUP" : "ENOTDIR");
    const host = changes ? forWriting(place) : /** @type {Buffer} */ (place.host);
    const mode = rest ? this.heap.int32(rest) & 0o777 & ~this.#umask : 0;
    return this.descriptors.set(fd, new HostFile(fs.openSync(host, hostFlags(flags), mode), flags, place));
  }

  /** @param {number} dirfd @param {number} path @param {number} into @param {number} flags */
  stat(dirfd, path, into, flags) {
    const ofDescriptor = flags & AT.EMPTY_PATH && this.heap.text(path) === "";
    const status = ofDescriptor
      ? this.descriptors.get(dirfd).status()
      : statusOf(this.#at(dirfd, path, flags));
    putStatus(this.heap.bytes(into, 96), status);
  }

  /** @param {Place} place */
  #entries(place) {
    const found = place.host ? fs.readdirSync(place.host, { encoding: "latin1", withFileTypes: true }) : [];
    const types = new Map(found.map((entry) => [entry.name, entryType(entry)]));
    // Type 0 is DT_UNKNOWN: a caller that needs the type calls stat().
    for (const name of [".", "..", ...this.grants.namesIn(place.guest)]) types.set(name, 0);
    return [...types].map(([name, type]) => ({ name, type }));
  }

  /** @param {number} fd @param {number} into @param {number} capacity */
  list(fd, into, capacity) {
    const folder = this.#folder(fd);
    if (folder.position === 0) folder.entries = this.#entries(folder.find());
    const batch = folder.entries.slice(folder.position, folder.position + Math.floor(capacity / ENTRY.BYTES));
    for (const [index, { name, type }] of batch.entries()) {
      const record = this.heap.bytes(into + index * ENTRY.BYTES, ENTRY.BYTES).fill(0);
      const next = BigInt(++folder.position);
      record.writeBigInt64LE(next, 0);
      record.writeBigInt64LE(next, 8);
      record.writeUInt16LE(ENTRY.BYTES, 16);
      record.writeUInt8(type, 18);
      record.write(name, 19, 255, "latin1");
    }
    return batch.length * ENTRY.BYTES;
  }

  /** @param {Place} place */
  #enter(place) {
    if (typeOf(statusOf(place)) !== S_IFDIR) throw new Errno("ENOTDIR");
    this.cwd = place.guest;
  }

  /** @param {Place} place @param {number} mode */
  #access(place, mode) {
    if (place.host) fs.accessSync(place.host, mode & 7);
    if (mode & fs.constants.W_OK) forWriting(place);
  }

  /** @param {Place} place @param {number} mode */
  #chmod(place, mode) {
    // The host's call would follow the link.
    if (typeOf(statusOf(place)) === S_IFLNK) throw new Errno("ENOTSUP");
    fs.chmodSync(forWriting(place), mode & 0o777);
  }

  /** @param {Place} place @param {number} mode */
  #mkdir(place, mode) {
    if (!place.writable && (!place.host || fs.lstatSync(place.host, { throwIfNoEntry: false }))) {
      throw new Errno("EEXIST");
    }
    fs.mkdirSync(forWriting(place), mode & 0o777 & ~this.#umask);
  }

  /** @param {Place} place @param {number} times */
  #touch(place, times) {
    const { atimeNs = 0n, mtimeNs = 0n } = statusOf(place);
    const [atime, mtime] = [atimeNs, mtimeNs].map((old, index) =>
      chosenTime(times ? this.heap.bytes(times + 16 * index, 16) : null, old),
    );
    // As text, since Node takes a negative number to mean now.
    fs.lutimesSync(forWriting(place), String(atime), String(mtime));
  }

  /** @param {Place} place @param {number} into @param {number} capacity */
  #readlink(place, into, capacity) {
    if (!place.host) throw new Errno("EINVAL");
    return fs.readlinkSync(place.host, "buffer").copy(this.heap.bytes(into, capacity));
  }

  /** @param {Status} status @param {number} uid @param {number} gid */
  #chown(status, uid, gid) {
    const same = (uid === -1 || uid === Number(status.uid)) && (gid === -1 || gid === Number(status.gid));
    if (!same) throw new Errno("EPERM");
  }

  imports() {
    const { heap, descriptors } = this;
    /** @type {(path: number) => Place} */
    const named = (path) => this.#at(AT.FDCWD, path);
    /** @type {(dirfd: number, path: number) => Place} */
    const itself = (dirfd, path) => this.#at(dirfd, path, AT.NOFOLLOW);
    return linuxStyle({
      __syscall_openat: this.open.bind(this),
      __syscall_getdents64: this.list.bind(this),
      __syscall_newfstatat: this.stat.bind(this),
      __syscall_stat64: (path, into) => this.stat(AT.FDCWD, path, into, 0),
      __syscall_lstat64: (path, into) => this.stat(AT.FDCWD, path, into, AT.NOFOLLOW),
      __syscall_fstat64: (fd, into) => putStatus(heap.bytes(into, 96), descriptors.get(fd).status()),
      __syscall_statfs64: (path, _size, into) => putSpace(heap.bytes(into, 68), named(path)),
      __syscall_fstatfs64: (fd, _size, into) => putSpace(heap.bytes(into, 68), this.#placeOf(fd)),
      __syscall_faccessat: (dirfd, path, mode) => this.#access(this.#at(dirfd, path), mode),
      __syscall_chdir: (path) => this.#enter(named(path)),
      __syscall_fchdir: (fd) => this.#enter(this.#folder(fd).find()),
      __syscall_getcwd: (into, capacity) => {
        heap.setText(into, capacity, this.cwd);
        return this.cwd.length + 1;
      },
      __syscall_umask_js: (mask) => {
        const old = this.#umask;
        this.#umask = mask & 0o777;
        return old;
      },
      __syscall_chmod: (path, mode) => this.#chmod(named(path), mode),
      __syscall_fchmod: (fd, mode) => this.#chmod(this.#placeOf(fd), mode),
      __syscall_fchmodat2: (dirfd, path, mode, flags) => this.#chmod(this.#at(dirfd, path, flags), mode),
      __syscall_fchown32: (fd, uid, gid) => this.#chown(descriptors.get(fd).status(), uid, gid),
      __syscall_fchownat: (dirfd, path, uid, gid, flags) =>
        this.#chown(statusOf(this.#at(dirfd, path, flags)), uid, gid),
      __syscall_utimensat: (dirfd, path, times, flags) => this.#touch(this.#at(dirfd, path, flags), times),
      __syscall_truncate64: (path, size) => fs.truncateSync(forWriting(named(path)), Number(size)),
      __syscall_mkdirat: (dirfd, path, mode) => this.#mkdir(itself(dirfd, path), mode),
      __syscall_rmdir: (path) => fs.rmdirSync(forUnlinking(itself(AT.FDCWD, path))),
      __syscall_unlinkat: (dirfd, path, flags) =>
        (flags & AT.REMOVEDIR ? fs.rmdirSync : fs.unlinkSync)(forUnlinking(itself(dirfd, path))),
      __syscall_renameat: (fromFd, from, toFd, to) =>
        fs.renameSync(forUnlinking(itself(fromFd, from)), forUnlinking(itself(toFd, to))),
      __syscall_symlinkat: (target, dirfd, path) =>
        fs.symlinkSync(Buffer.from(heap.text(target), "latin1"), forWriting(itself(dirfd, path))),
      __syscall_readlinkat: (dirfd, path, into, capacity) =>
        this.#readlink(itself(dirfd, path), into, capacity),
    });
  }
}
