// The tables of a stretch of time that is selected in the timeline.

import { button, element } from 'page/dom.js';
import { grid } from 'page/grid.js';
import { LEVEL_TEXTS, bytesText, countText, momentText, percentText, timeText } from 'page/units.js';

/** @import { Row, Slice, Trace } from './slices.js' */
/** @import { Kind } from './types.js' */
/** @typedef {{ kind: Kind, count: number, ns: number, bytes: number }} Sum */

const MOST_LISTED = 100_000;
const MOST_GPUS = 16;
/** @type {[string, string[]][]} */
const TABLES = [
  ['Constructs', ['construct']],
  ['Kernels', ['kernel', 'unfinished']],
  ['Copies', ['to', 'from', 'copy']],
  ['Ranges, MPI and the host', ['marker', 'mpi', 'parallel', 'sample', 'paging']],
];
/** @type {Record<string, string>} */
const DIRECTIONS = { to: 'to GPU', from: 'from GPU', copy: 'other' };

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

/** @type {(row: Row, index: number) => number} */
const bytesOf = (row, index) => (row.track.style in DIRECTIONS ? row.bytes[index] : 0);

/**
 * Adds up the slices that touch a stretch, by their names, and lists the first of them.
 * @param {Trace} trace
 * @param {[number, number]} range
 * @returns {{ sums: Sum[], slices: Slice[], count: number }}
 */
function gather(trace, [from, to]) {
  const ofKinds = trace.data.kinds.map((kind) => ({ kind, count: 0, ns: 0, bytes: 0 }));
  /** @type {Slice[]} */
  const slices = [];
  let count = 0;
  for (const row of trace.rows.filter(({ track }) => !LEVEL_TEXTS.has(track.style) && track.style !== 'gap')) {
    for (let index = row.from(from); row.starts[index] < to; index++) {
      const whole = row.ends[index] - row.starts[index];
      if (whole && row.ends[index] === from) continue;
      const sum = ofKinds[row.kinds[index]];
      sum.ns += (Math.min(to, row.ends[index]) - Math.max(from, row.starts[index])) * (1 - (whole && row.empty[index] / whole));
      sum.count += 1 + row.others[index];
      sum.bytes += bytesOf(row, index);
      if (count++ < MOST_LISTED) slices.push({ row, index });
    }
  }
  /** @type {Map<string, Sum>} */
  const named = new Map();
  for (const { kind, ...own } of ofKinds.filter((sum) => sum.count)) {
    const key = JSON.stringify([kind.style, kind.name, kind.variable]);
    const sum = named.get(key) ?? { count: 0, ns: 0, bytes: 0 };
    named.set(key, { kind, count: sum.count + own.count, ns: sum.ns + own.ns, bytes: sum.bytes + own.bytes });
  }
  return { sums: [...named.values()].sort((a, b) => b.ns - a.ns), slices, count };
}

/**
 * @param {Trace} trace
 * @param {[number, number]} range
 * @returns {HTMLElement}
 */
function busyShares(trace, range) {
  const { processes } = trace.data;
  /** @type {Map<string, Row[]>} */
  const gpus = new Map();
  for (const row of trace.rows.filter(({ track }) => track.gpu !== null && !LEVEL_TEXTS.has(track.style) && track.style !== 'unfinished')) {
    const name = `${processes.length > 1 ? `${processes[row.track.process].name}, ` : ''}GPU ${row.track.gpu}`;
    gpus.set(name, [...(gpus.get(name) ?? []), row]);
  }
  const shares = [...gpus].slice(0, MOST_GPUS).map(([name, own]) => element('div', {}, element('dt', {}, `${name} busy`), element('dd', {}, busyShare(trace, own, range))));
  return element('dl', {}, ...shares);
}

/**
 * @param {Trace} trace
 * @param {Slice[]} slices
 * @param {(slice: Slice) => void} reveal
 * @returns {HTMLElement}
 */
function eventList(trace, slices, reveal) {
  const { processes } = trace.data;
  slices.sort((a, b) => a.row.starts[a.index] - b.row.starts[b.index]);
  return grid(slices, [
    { title: 'Event', value: (slice) => trace.kind(slice).name, cell: (slice) => button(trace.kind(slice).short, () => reveal(slice), { class: 'link', title: trace.kind(slice).name }) },
    { title: 'Process', value: ({ row }) => (processes.length > 1 ? processes[row.track.process].name : '') },
    { title: 'Lane', value: ({ row }) => row.track.name },
    { title: 'Start', value: ({ row, index }) => row.starts[index], show: (ns) => momentText(ns, 1000) },
    { title: 'Duration', value: ({ row, index }) => row.ends[index] - row.starts[index], show: timeText },
    { title: 'Waited', value: ({ row, index }) => row.waits[index], show: timeText },
    { title: 'Size', value: ({ row, index }) => bytesOf(row, index), show: bytesText },
    { title: 'Events merged', value: ({ row, index }) => row.others[index] && row.others[index] + 1, show: countText },
  ]);
}

/**
 * @param {Trace} trace
 * @param {[number, number]} range
 * @param {(slice: Slice) => void} reveal
 * @returns {HTMLElement[]}
 */
export function describeRange(trace, range, reveal) {
  const [from, to] = range;
  const { grain, steps } = trace.data;
  const { sums, slices, count } = gather(trace, range);
  const tables = TABLES.flatMap(([title, styles]) => {
    const own = sums.filter((sum) => styles.includes(sum.kind.style));
    const table = grid(own, [
      { title, value: (sum) => sum.kind.name, cell: (sum) => element('span', { title: sum.kind.name }, sum.kind.short) },
      { title: 'Direction', value: (sum) => DIRECTIONS[sum.kind.style] ?? '' },
      { title: 'Count', value: (sum) => sum.count, show: countText },
      { title: 'Time', value: (sum) => sum.ns, show: timeText },
      { title: 'Of the stretch', value: (sum) => sum.ns, show: (ns) => percentText(ns, to - from) },
      { title: 'Size', value: (sum) => sum.bytes, show: bytesText },
    ]);
    return own.length ? [table] : [];
  });
  const at = steps.starts.findIndex((start, index) => start === from && steps.lengths[index] === to - from);
  const options = at < 0 ? `--from ${(from / 1e9).toFixed(9)} --to ${(to / 1e9).toFixed(9)}` : `--steps ${steps.indices[at]}`;
  const rule = 'Times are cut at the edges of the stretch. Counts and sizes are of whole events that touch it. Events that overlap each count, so shares may add up to more than 100%. ';
  const listed = count > slices.length ? `${countText(slices.length)} of its ${countText(count)} events` : `Its ${countText(count)} events`;
  return [
    element('h3', {}, `${at < 0 ? '' : `Step ${steps.indices[at]}: `}${timeText(to - from)} from ${momentText(from, (to - from) / 100)}${grain ? ', by merged events and so only roughly' : ''}`),
    busyShares(trace, range),
    element('div', { class: 'sums' }, ...tables),
    element('p', { class: 'muted' }, rule, 'For its findings and every table, run ', element('code', {}, `hsaprof report PATH ${options}`), '.'),
    element('h3', { class: 'listed' }, listed),
    element('div', { class: 'events' }, eventList(trace, slices, reveal)),
  ];
}
