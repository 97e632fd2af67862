// What the timeline says of one slice, or of a range of time.

import { element } from 'page/dom.js';
import { grid } from 'page/grid.js';
import { LEVEL_TEXTS, bytesText, countText, momentText, percentText, timeText } from 'page/units.js';

/** @import { Row, Slice, Trace } from './slices.js' */

/**
 * @param {Trace} trace
 * @param {Slice} slice
 * @returns {HTMLElement[]}
 */
export function describeSlice(trace, slice) {
  const { row, index } = slice;
  const kind = trace.kind(slice);
  const ns = row.ends[index] - row.starts[index];
  const bytes = row.bytes[index];
  const others = row.others[index];
  const levelText = LEVEL_TEXTS.get(kind.style);
  const isUnfinished = kind.style === 'unfinished';
  const isWork = row.track.gpu !== null && !levelText && !isUnfinished && !others;
  const issuer = isWork ? trace.issuer(slice) : undefined;
  const facts = [
    [isUnfinished ? 'Submitted' : 'Start', momentText(row.starts[index], 1)],
    [isUnfinished ? 'Not finished after' : 'Duration', timeText(ns)],
    ['Merged', others ? `${countText(others + 1)} events, which fill ${percentText(ns - row.empty[index], ns)}` : ''],
    ['Waited', isWork ? timeText(row.waits[index]) : ''],
    ['Issued by', issuer && trace.kind(issuer).name],
    ['At', issuer || kind.name.includes(kind.place ?? '') ? '' : kind.place],
    ['Variable', kind.variable],
    levelText ? [kind.style === 'memory' ? 'In use' : 'Value', levelText(bytes)] : ['Size', bytes ? bytesText(bytes) : ''],
    ['Bandwidth', isWork && bytes && ns ? `${(bytes / ns).toPrecision(3)} GB/s` : ''],
  ];
  const pairs = facts.filter(([, value]) => value).map(([name, value]) => element('div', {}, element('dt', {}, name ?? ''), element('dd', {}, value ?? '')));
  return [element('h3', {}, kind.name), element('dl', {}, ...pairs)];
}

/**
 * How long any of these rows was busy.
 * @param {Row[]} rows
 * @param {number} from
 * @param {number} to
 * @returns {number}
 */
function busyTime(rows, from, to) {
  const cursors = rows.map((row) => ({ row, index: row.from(from) }));
  for (let busy = 0, reached = from; ; ) {
    let first;
    for (const cursor of cursors) if (cursor.row.starts[cursor.index] < (first ? first.row.starts[first.index] : to)) first = cursor;
    if (!first) return busy;
    const { starts, ends, empty } = first.row;
    const index = first.index;
    const end = Math.min(ends[first.index++], to);
    busy += Math.max(0, end - Math.max(starts[index], reached)) * (1 - (empty[index] && empty[index] / (ends[index] - starts[index])));
    reached = Math.max(reached, end);
  }
}

/**
 * The share of a range's recorded time in which one GPU was busy.
 * @param {Trace} trace
 * @param {Row[]} rows
 * @param {[number, number]} range
 * @returns {string}
 */
function busyShare(trace, rows, [from, to]) {
  const gaps = trace.gaps.get(rows[0].track.process);
  if (!gaps) return percentText(busyTime(rows, from, to), to - from);
  const unrecorded = busyTime([gaps], from, to);
  const busy = busyTime([gaps, ...rows], from, to) - unrecorded;
  return unrecorded < to - from ? percentText(busy, to - from - unrecorded) : 'not recorded';
}

/**
 * @param {Trace} trace
 * @param {[number, number]} range
 * @returns {HTMLElement[]}
 */
export function describeRange(trace, [from, to]) {
  const { kinds, processes, grain } = trace.data;
  const rows = trace.rows.filter((row) => !LEVEL_TEXTS.has(row.track.style));
  const sums = kinds.map((kind) => ({ kind, count: 0, ns: 0, bytes: 0 }));
  /** @type {Map<string, Row[]>} */
  const gpus = new Map();
  for (const row of rows) {
    const name = `${processes.length > 1 ? `${processes[row.track.process]}, ` : ''}GPU ${row.track.gpu}`;
    if (row.track.gpu !== null && row.track.style !== 'unfinished') gpus.set(name, [...(gpus.get(name) ?? []), row]);
    for (let index = row.from(from); row.starts[index] <= to; index++) {
      const sum = sums[row.kinds[index]];
      const whole = row.ends[index] - row.starts[index];
      sum.ns += (Math.min(to, row.ends[index]) - Math.max(from, row.starts[index])) * (1 - (whole && row.empty[index] / whole));
      sum.count += 1 + row.others[index];
      sum.bytes += row.bytes[index];
    }
  }
  /** @type {Map<string, (typeof sums)[0]>} */
  const named = new Map();
  for (const { kind, count, ns, bytes } of sums.filter((sum) => sum.count)) {
    const key = JSON.stringify([kind.style, kind.name, kind.variable]);
    const sum = named.get(key) ?? { kind, count: 0, ns: 0, bytes: 0 };
    named.set(key, { kind, count: sum.count + count, ns: sum.ns + ns, bytes: sum.bytes + bytes });
  }
  const uses = [...gpus].slice(0, 16).map(([name, own]) => element('div', {}, element('dt', {}, `${name} busy`), element('dd', {}, busyShare(trace, own, [from, to]))));
  return [
    element('h3', {}, `${timeText(to - from)} from ${momentText(from, (to - from) / 100)}${grain ? ', by merged events and so only roughly' : ''}`),
    element('dl', {}, ...uses),
    grid([...named.values()].sort((a, b) => b.ns - a.ns), [
      { title: 'Event', value: (sum) => sum.kind.name },
      { title: 'Variable', value: (sum) => sum.kind.variable ?? '' },
      { title: 'Count', value: (sum) => sum.count, show: countText },
      { title: 'Time', value: (sum) => sum.ns, show: timeText },
      { title: 'Of the range', value: (sum) => sum.ns, show: (ns) => percentText(ns, to - from) },
      { title: 'Size', value: (sum) => sum.bytes, show: bytesText },
    ]),
  ];
}
