// Clocks and the calendar. The C library leaves local time to its host.

import { Errno, wasiStyle } from "./errno.mjs";

const CLOCK = { REALTIME: 0, MONOTONIC: 1, PROCESS: 2, THREAD: 3 };
const DAY_SECONDS = 86400;
const CYCLE_SECONDS = 146097 * DAY_SECONDS;
const NAME_BYTES = 17;
const POSIX_ZONE = /^(?:([a-z]{3,16})|<([\w+-]{1,16})>)([+-]?)(\d{1,2})(?::(\d\d))?(?::(\d\d))?$/i;

/** @typedef {{offset: (seconds: number) => number, name: (seconds: number) => string}} Zone Seconds east. */

/** @param {string} name @param {number} offset @returns {Zone} */
const fixedZone = (name, offset) => ({ offset: () => offset, name: () => name });

/** @param {string} sign @param {(string | undefined)[]} parts Hours, minutes and seconds. */
const signedSeconds = (sign, parts) =>
  (sign === "-" ? -1 : 1) * parts.reduce((sum, part) => sum * 60 + Number(part ?? 0), 0);

/** A zone of Node's own database. @param {string} timeZone @returns {Zone} */
function namedZone(timeZone) {
  /** @param {"short" | "longOffset"} timeZoneName */
  const namer = (timeZoneName) => {
    const format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName });
    return (/** @type {number} */ seconds) => {
      const parts = format.formatToParts(Math.max(-8e15, Math.min(8e15, seconds * 1e3)));
      return parts.find((part) => part.type === "timeZoneName")?.value ?? "";
    };
  };
  const offsetText = namer("longOffset");
  /** @param {number} seconds */
  const offset = (seconds) => {
    const [, sign, ...parts] = /([+-])(\d+):(\d+)(?::(\d+))?/.exec(offsetText(seconds)) ?? [];
    return signedSeconds(sign, parts);
  };
  return { offset, name: namer("short") };
}

/** What a value of TZ means. One that is not understood is UTC, as in any C library. @param {string} tz */
function zoneOf(tz) {
  const posix = POSIX_ZONE.exec(tz);
  if (posix) return fixedZone(posix[1] ?? posix[2], -signedSeconds(posix[3], posix.slice(4)));
  try {
    return tz === "" || tz === "UTC" ? fixedZone("UTC", 0) : namedZone(tz.replace(/^:/, ""));
  } catch {
    return fixedZone("UTC", 0);
  }
}

/** Midwinter and midsummer of the year around a time, standard time first. @param {Zone} zone @param {number} at */
function seasons(zone, at) {
  const year = new Date(at * 1e3).getUTCFullYear() || 2000;
  return [Date.UTC(year, 0) / 1e3, Date.UTC(year, 6) / 1e3].sort((a, b) => zone.offset(a) - zone.offset(b));
}

/** Fills the date and time of a `struct tm`. @param {Buffer} tm @param {number} seconds */
function putDate(tm, seconds) {
  // The calendar repeats every 400 years, and a Date cannot hold all that a `time_t` can.
  const cycles = Math.floor(seconds / CYCLE_SECONDS);
  const date = new Date((seconds - cycles * CYCLE_SECONDS) * 1e3);
  const year = date.getUTCFullYear();
  const yearDay = Math.floor((date.getTime() - Date.UTC(year, 0)) / 1e3 / DAY_SECONDS);
  const time = [date.getUTCSeconds(), date.getUTCMinutes(), date.getUTCHours()];
  const day = [date.getUTCDate(), date.getUTCMonth(), year - 1900 + 400 * cycles, date.getUTCDay(), yearDay];
  for (const [index, field] of [...time, ...day].entries()) tm.writeInt32LE(field | 0, 4 * index);
}

/** The fields of a `struct tm`, read as UTC. @param {Buffer} tm */
function secondsOf(tm) {
  const [second, minute, hour, day, month, year] = [0, 4, 8, 12, 16, 20].map((at) => tm.readInt32LE(at));
  const years = year + Math.floor(month / 12);
  const cycles = Math.floor(years / 400);
  const monthStart = Date.UTC(1900 + years - 400 * cycles, ((month % 12) + 12) % 12) / 1e3;
  return cycles * CYCLE_SECONDS + monthStart + (day - 1) * DAY_SECONDS + hour * 3600 + minute * 60 + second;
}

let cpuAtStart = process.cpuUsage();

/** Leaves what Node has used so far out of the guest's CPU clock. */
export function startCpuClock() {
  cpuAtStart = process.cpuUsage();
}

/** @param {number} clock */
function nanosecondsOf(clock) {
  if (clock === CLOCK.MONOTONIC) return process.hrtime.bigint();
  if (clock === CLOCK.REALTIME)
    return BigInt(Math.round((performance.timeOrigin + performance.now()) * 1e3)) * 1000n;
  if (clock !== CLOCK.PROCESS && clock !== CLOCK.THREAD) throw new Errno("EINVAL");
  const { user, system } = process.cpuUsage(cpuAtStart);
  return BigInt(user + system) * 1000n;
}

export class Clock {
  #tz = "";
  #zone = zoneOf("");
  #variable = 0;

  /** @param {import("./heap.mjs").Heap} heap */
  constructor(heap) {
    this.heap = heap;
  }

  /** The zone that the guest's own TZ names now. */
  #current() {
    this.#variable ||= this.heap.allocateText("TZ");
    const address = this.heap.exports.getenv(this.#variable);
    const tz = address ? this.heap.text(address) : "";
    if (tz !== this.#tz) {
      [this.#tz, this.#zone] = [tz, zoneOf(tz)];
      // The C library asks for the names only once, which was before the snapshot.
      const names = this.heap.exports.tzname.value;
      if (this.heap.int32(names)) this.#putNames(this.heap.int32(names), this.heap.int32(names + 4));
    }
    return this.#zone;
  }

  /** @param {number[]} addresses For the names of standard and summer time. */
  #putNames(...addresses) {
    for (const [index, time] of seasons(this.#zone, Date.now() / 1e3).entries()) {
      this.heap.setText(addresses[index], NAME_BYTES, this.#zone.name(time).slice(0, NAME_BYTES - 1));
    }
  }

  /** @param {number} seconds @param {number} address */
  #localtime(seconds, address) {
    const zone = this.#current();
    const tm = this.heap.bytes(address, 40);
    const offset = zone.offset(seconds);
    const [standard, summer] = seasons(zone, seconds).map(zone.offset);
    putDate(tm, seconds + offset);
    tm.writeInt32LE(Number(summer !== standard && offset === summer), 32);
    tm.writeInt32LE(offset, 36);
  }

  /** @param {number} address */
  #mktime(address) {
    const zone = this.#current();
    const tm = this.heap.bytes(address, 40);
    const [local, isSummer] = [secondsOf(tm), tm.readInt32LE(32)];
    const [standard, summer] = seasons(zone, local).map(zone.offset);
    const told = isSummer >= 0 && standard !== summer;
    const offset = told ? (isSummer ? summer : standard) : zone.offset(local - zone.offset(local));
    this.#localtime(local - offset, address);
    return BigInt(local - offset);
  }

  /** @type {(...addresses: number[]) => void} */
  #describe(westAt, daylightAt, standardNameAt, summerNameAt) {
    const zone = this.#current();
    const [winter, summer] = seasons(zone, Date.now() / 1e3);
    this.heap.setInt32(westAt, -zone.offset(winter));
    this.heap.setInt32(daylightAt, Number(zone.offset(winter) !== zone.offset(summer)));
    this.#putNames(standardNameAt, summerNameAt);
  }

  /** @returns {import("./errno.mjs").Calls} */
  imports() {
    const { heap } = this;
    return {
      ...wasiStyle({
        clock_time_get: (clock, _precision, into) => heap.setInt64(into, nanosecondsOf(clock)),
        clock_res_get: (clock, into) => heap.setInt64(into, clock === CLOCK.MONOTONIC ? 1 : 1000),
      }),
      emscripten_date_now: () => Date.now(),
      emscripten_get_now: () => performance.now(),
      _tzset_js: this.#describe.bind(this),
      _localtime_js: (seconds, tm) => this.#localtime(Number(seconds), tm),
      _mktime_js: this.#mktime.bind(this),
      _gmtime_js: (seconds, tm) => putDate(heap.bytes(tm, 40), Number(seconds)),
      _timegm_js: (address) => {
        const tm = heap.bytes(address, 40);
        const seconds = secondsOf(tm);
        putDate(tm, seconds);
        return BigInt(seconds);
      },
    };
  }
}
