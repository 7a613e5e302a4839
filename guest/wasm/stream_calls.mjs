// System calls on open descriptors.

import { awaitCompiler } from "./compiler.mjs";
import { Errno, linuxStyle, wasiStyle } from "./errno.mjs";
import { PAGE_BYTES } from "./heap.mjs";
import { fs } from "./node.mjs";
import { Folder, HostFile, O, PipeEnd, POLL } from "./streams.mjs";

const F = { DUPFD: 0, GETFD: 1, SETFD: 2, GETFL: 3, SETFL: 4, GETLK: 12, SETLK: 13, SETLKW: 14 };
const [F_DUPFD_CLOEXEC, F_UNLCK] = [1030, 2];
const IOCTL = { FIONBIO: 0x5421, FIONCLEX: 0x5450, FIOCLEX: 0x5451 };
// Start of generated code, from src/protocol/schema.toml. Edit that, and run `make generate`.
// These descriptors are high so that a program's first open() gives 3.
const GUEST_CONTROL_FD = 63;
// An ioctl that calls the C library's setitimer(), which Pyodide's Python leaves out.
const WASM_IOCTL_SET_TIMER = 26740;
// An ioctl that waits until Node's background compiler is idle.
const WASM_IOCTL_AWAIT_COMPILER = 26741;
// End of generated code.
const [MAP_PRIVATE, PROT_WRITE] = [2, 2];
const WASI_TYPE = { FOLDER: 3, FILE: 4 };
const MAX_VECTORS = 1024;
const MAX_TRANSFER_BYTES = 2 ** 30;

export class StreamCalls {
  /**
   * @param {import("./heap.mjs").Heap} heap
   * @param {import("./streams.mjs").Descriptors} descriptors
   * @param {import("./signals.mjs").Signals} signals
   */
  constructor(heap, descriptors, signals) {
    this.heap = heap;
    this.descriptors = descriptors;
    this.signals = signals;
  }

  /** @param {number} fd */
  #file(fd) {
    const stream = this.descriptors.get(fd);
    if (!(stream instanceof HostFile) || stream.position === null) throw new Errno("EINVAL");
    return stream;
  }

  /** The non-empty buffers of an array of `struct iovec`. @param {number} vectors @param {number} count */
  #buffers(vectors, count) {
    if (count >>> 0 > MAX_VECTORS) throw new Errno("EINVAL");
    const buffers = [];
    for (let at = vectors; at < vectors + 8 * count; at += 8) {
      const length = Math.min(this.heap.int32(at + 4) >>> 0, MAX_TRANSFER_BYTES);
      if (length > 0) buffers.push(this.heap.bytes(this.heap.int32(at), length));
    }
    return buffers;
  }

  /**
   * @param {"read" | "write"} direction
   * @param {number} fd
   * @param {Buffer[]} buffers
   * @param {number | null} offset Null for the descriptor's own position.
   */
  #transfer(direction, fd, buffers, offset) {
    const stream = this.descriptors.get(fd);
    if (offset !== null && stream.position === null) throw new Errno("ESPIPE");
    const start = offset ?? stream.position;
    let total = 0;
    for (const buffer of buffers) {
      const count = stream[direction](buffer, start === null ? null : start + total);
      total += count;
      // A second read of a pipe could block, although there is data to return already.
      if (count < buffer.length || (direction === "read" && start === null)) break;
    }
    if (offset === null && start !== null) {
      const appended = direction === "write" && stream.flags & O.APPEND;
      stream.position = appended ? Number(stream.status().size) : start + total;
    }
    // An interrupt that was meant for one snippet must not arrive after the next has been read.
    if (direction === "read" && fd === GUEST_CONTROL_FD) this.signals.catchUp();
    // Deliver a signal that came during a long wait now, to the code that waited.
    if (start === null) this.signals.deliver();
    return total;
  }

  /** @param {number} fd @param {number} offset @param {number} whence */
  #seek(fd, offset, whence) {
    const stream = this.descriptors.get(fd);
    if (stream.position === null) throw new Errno("ESPIPE");
    const base = whence === 2 ? Number(stream.status().size) : [0, stream.position][whence];
    if (!Number.isSafeInteger(base + offset) || base + offset < 0) throw new Errno("EINVAL");
    stream.position = base + offset;
    return stream.position;
  }

  /** @param {number} fd @param {number} command @param {number} rest */
  #control(fd, command, rest) {
    const stream = this.descriptors.get(fd);
    switch (command) {
      case F.DUPFD:
      case F_DUPFD_CLOEXEC:
        return this.descriptors.set(this.descriptors.nextFree(this.heap.int32(rest)), stream);
      case F.GETFL:
        return stream.flags;
      case F.SETFL:
        stream.flags = (stream.flags & ~O.NONBLOCK) | (this.heap.int32(rest) & O.NONBLOCK);
        return 0;
      case F.GETLK:
        this.heap.bytes(this.heap.int32(rest), 2).writeInt16LE(F_UNLCK);
        return 0;
      // There is no `exec` to close descriptors at, and no other process to lock out.
      case F.GETFD:
      case F.SETFD:
      case F.SETLK:
      case F.SETLKW:
        return 0;
      default:
        throw new Errno("EINVAL");
    }
  }

  /** @param {number} fd @param {number} request @param {number} rest */
  #ioctl(fd, request, rest) {
    if (request === WASM_IOCTL_SET_TIMER) return this.signals.swapTimer(fd, this.heap.int32(rest));
    if (request === WASM_IOCTL_AWAIT_COMPILER) return awaitCompiler(this.signals);
    const stream = this.descriptors.get(fd);
    if (request === IOCTL.FIONBIO) {
      const wanted = this.heap.int32(this.heap.int32(rest));
      stream.flags = (stream.flags & ~O.NONBLOCK) | (wanted ? O.NONBLOCK : 0);
    } else if (request !== IOCTL.FIOCLEX && request !== IOCTL.FIONCLEX) {
      throw new Errno("ENOTTY");
    }
    return 0;
  }

  /** @param {number} array @param {number} count @param {number} timeoutMs */
  #poll(array, count, timeoutMs) {
    if (count >>> 0 > MAX_VECTORS) throw new Errno("EINVAL");
    let ready = 0;
    for (let index = 0; index < count; index++) {
      const entry = this.heap.bytes(array + 8 * index, 8);
      const fd = entry.readInt32LE();
      const events = fd < 0 ? 0 : (this.descriptors.open.get(fd)?.events() ?? POLL.NVAL);
      const wanted = events & (entry.readInt16LE(4) | POLL.ERR | POLL.HUP | POLL.NVAL);
      entry.writeInt16LE(wanted, 6);
      if (wanted) ready++;
    }
    // With one thread, only a signal can change anything during the wait.
    if (ready === 0 && this.signals.wait(timeoutMs < 0 ? Infinity : timeoutMs)) throw new Errno("EINTR");
    return ready;
  }

  /** @param {number} into */
  #pipe(into) {
    this.descriptors.nextFree(this.descriptors.nextFree() + 1);
    for (const [index, end] of PipeEnd.pair().entries()) {
      this.heap.setInt32(into + 4 * index, this.descriptors.set(this.descriptors.nextFree(), end));
    }
  }

  /** A mapping is a copy, written back by `msync` and `munmap`. @type {(...args: number[]) => number} */
  #map(length, fd, offset) {
    const file = this.#file(fd);
    const rounded = Math.ceil((length >>> 0) / PAGE_BYTES) * PAGE_BYTES;
    const address = this.heap.exports.emscripten_builtin_memalign(PAGE_BYTES, rounded);
    if (!address) throw new Errno("ENOMEM");
    file.read(
      this.heap
        .bytes(address, rounded)
        .fill(0)
        .subarray(0, length >>> 0),
      offset,
    );
    return address;
  }

  /** @type {(...args: any[]) => void} */
  #writeBack(address, length, protection, flags, fd, offset) {
    if (flags & MAP_PRIVATE || !(protection & PROT_WRITE)) return;
    const file = this.#file(fd);
    const room = Math.max(0, Number(file.status().size) - Number(offset));
    file.write(this.heap.bytes(address, Math.min(length >>> 0, room)), Number(offset));
  }

  /** @param {number} fd @param {number} size */
  #reserve(fd, size) {
    const file = this.#file(fd);
    if (size > Number(file.status().size)) fs.ftruncateSync(file.fd, size);
  }

  imports() {
    const { heap, descriptors } = this;
    /** @type {(direction: "read" | "write") => (...args: any[]) => void} */
    const inPlace = (direction) => (fd, vectors, count, into) =>
      heap.setInt32(into, this.#transfer(direction, fd, this.#buffers(vectors, count), null));
    /** @type {(direction: "read" | "write") => (...args: any[]) => void} */
    const atOffset = (direction) => (fd, vectors, count, offset, into) =>
      heap.setInt32(into, this.#transfer(direction, fd, this.#buffers(vectors, count), Number(offset)));
    return {
      ...wasiStyle({
        fd_read: inPlace("read"),
        fd_write: inPlace("write"),
        fd_pread: atOffset("read"),
        fd_pwrite: atOffset("write"),
        fd_seek: (fd, offset, whence, into) => heap.setInt64(into, this.#seek(fd, Number(offset), whence)),
        fd_close: (fd) => descriptors.close(fd),
        // Scratch space is in memory, so there is nothing to flush.
        fd_sync: (fd) => void descriptors.get(fd),
        fd_fdstat_get: (fd, into) => {
          heap.bytes(into, 24).fill(0)[0] =
            descriptors.get(fd) instanceof Folder ? WASI_TYPE.FOLDER : WASI_TYPE.FILE;
        },
      }),
      ...linuxStyle({
        __syscall_fcntl64: this.#control.bind(this),
        __syscall_ioctl: this.#ioctl.bind(this),
        __syscall_poll: this.#poll.bind(this),
        __syscall_pipe: this.#pipe.bind(this),
        __syscall_dup: (fd) => descriptors.set(descriptors.nextFree(), descriptors.get(fd)),
        __syscall_dup3: (fd, to) => descriptors.set(to, descriptors.get(fd)),
        __syscall_fdatasync: (fd) => void descriptors.get(fd),
        __syscall_fadvise64: (fd) => void descriptors.get(fd),
        __syscall_ftruncate64: (fd, size) => fs.ftruncateSync(this.#file(fd).fd, Number(size)),
        __syscall_fallocate: (fd, _mode, offset, length) => this.#reserve(fd, Number(offset + length)),
        _mmap_js: (length, _protection, _flags, fd, offset, allocated, into) => {
          heap.setInt32(into, this.#map(length, fd, Number(offset)));
          heap.setInt32(allocated, 1);
        },
        _msync_js: this.#writeBack.bind(this),
        _munmap_js: this.#writeBack.bind(this),
      }),
    };
  }
}
