// The timeline's rows. Each has slices in order that do not overlap, so that any question is a binary search.

import { LEVEL_TEXTS } from 'page/units.js';

/** @import { Kind, ReportData, Track } from './types.js' */

export class Row {
  /**
   * @param {Track} track
   * @param {number} length
   * @param {() => number} next Gives the numbers that src/report/html/lanes.rs packed
   */
  constructor(track, length, next) {
    /** @type {() => Float64Array} */
    const column = () => {
      const values = new Float64Array(length);
      for (let index = 0; index < length; index++) values[index] = next();
      return values;
    };
    this.track = track;
    this.length = length;
    this.starts = column();
    this.ends = column();
    this.kinds = column();
    this.waits = column();
    this.bytes = column();
    /** How many more events each stands for, and how much of it those leave empty. */
    this.others = column();
    this.empty = column();
    this.busyBefore = new Float64Array(length + 1);
    for (let index = 0, end = 0; index < length; index++) {
      this.busyBefore[index + 1] = this.busyBefore[index] + this.ends[index] - this.empty[index];
      this.starts[index] += end;
      end = this.ends[index] += this.starts[index];
    }
    /** How many slices before each match the search. */
    this.matchesBefore = new Uint32Array(length + 1);
  }

  /**
   * The first slice that ends at or after this time.
   * @param {number} time
   * @returns {number}
   */
  from(time) {
    let low = 0;
    let high = this.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.ends[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * @param {number} time
   * @returns {number}
   */
  busyUntil(time) {
    const index = this.from(time);
    const share = index < this.length && time > this.starts[index] ? (time - this.starts[index]) / (this.ends[index] - this.starts[index]) : 0;
    return this.busyBefore[index] + (share && share * (this.busyBefore[index + 1] - this.busyBefore[index]));
  }

  /**
   * @param {number} time
   * @returns {number} -1 in an empty row
   */
  nearest(time) {
    const index = Math.min(this.from(time), this.length - 1);
    return index > 0 && time - this.ends[index - 1] < this.starts[index] - time ? index - 1 : index;
  }
}

/** @typedef {{ row: Row, index: number }} Slice */

export class Trace {
  /**
   * @param {ReportData} data
   * @param {Uint8Array} packed
   */
  constructor(data, packed) {
    let at = 0;
    /** @type {() => number} */
    const next = () => {
      let value = 0;
      let scale = 1;
      for (; packed[at] > 127; scale *= 128) value += (packed[at++] - 128) * scale;
      return value + packed[at++] * scale;
    };
    this.data = data;
    this.tracks = data.tracks.map((track) => track.rows.map((length) => new Row(track, length, next)));
    this.rows = this.tracks.flat();
    /** By process, the row of the stretches in which nothing was recorded. */
    this.gaps = new Map(this.rows.filter((row) => row.track.style === 'gap').map((row) => [row.track.process, row]));
  }

  /**
   * @param {Slice} slice
   * @returns {Kind}
   */
  kind({ row, index }) {
    return this.data.kinds[row.kinds[index]];
  }

  /**
   * Another tool's file may not tell when a kernel or a copy was submitted.
   * @param {Slice} slice
   * @returns {boolean}
   */
  knowsWait({ row, index }) {
    return row.waits[index] > 0 || !this.data.processes[row.track.process].is_foreign;
  }

  /**
   * What issued a kernel or a copy: the construct that its thread was in, else the innermost call.
   * @param {Slice} slice
   * @returns {Slice | undefined}
   */
  issuer(slice) {
    const submitted = slice.row.starts[slice.index] - slice.row.waits[slice.index];
    const rows = slice.row.track.gpu === null || !this.knowsWait(slice) ? [] : (this.tracks[this.kind(slice).track] ?? []);
    const around = rows.map((row) => ({ row, index: row.from(submitted) })).filter(({ row, index }) => row.starts[index] <= submitted);
    return around.find((found) => this.kind(found).style === 'construct') ?? around.pop();
  }

  /**
   * Marks the slices of these kinds, and counts them.
   * @param {import('./picks.js').Matcher} isWanted
   * @returns {number}
   */
  mark(isWanted) {
    const { kinds: all } = this.data;
    let count = 0;
    for (const { kinds, matchesBefore, length, track } of this.rows) {
      /** @type {boolean[]} */
      const wanted = [];
      for (let index = 0; index < length; index++) {
        const kind = kinds[index];
        wanted[kind] ??= !LEVEL_TEXTS.has(all[kind].style) && isWanted(all[kind], track);
        matchesBefore[index + 1] = matchesBefore[index] + Number(wanted[kind]);
      }
      count += matchesBefore[length];
    }
    return count;
  }

  /**
   * The first marked slice that starts after this time, or with a `direction` of -1 the last before it.
   * @param {number} time
   * @param {number} direction
   * @returns {Slice | undefined}
   */
  nextMarked(time, direction) {
    const candidates = this.rows.filter((row) => row.matchesBefore[row.length] > 0).flatMap((row) => {
      for (let index = Math.min(row.from(time), row.length - 1); index >= 0 && index < row.length; index += direction) {
        if (row.matchesBefore[index + 1] > row.matchesBefore[index] && (row.starts[index] - time) * direction > 0) return [{ row, index }];
      }
      return [];
    });
    return candidates.sort((a, b) => (a.row.starts[a.index] - b.row.starts[b.index]) * direction)[0];
  }
}

/**
 * @param {string} base64
 * @returns {Promise<Uint8Array>}
 */
export async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Uint8Array(await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'))).arrayBuffer());
}
