// What the timeline says of one slice.

import { element } from 'page/dom.js';
import { LEVEL_TEXTS, bytesText, countText, momentText, percentText, timeText } from 'page/units.js';

/** @import { Slice, Trace } from './slices.js' */
/** @typedef {[string, string | null | undefined]} Fact A name and a value. One with no value is left out */

/** @type {Record<string, string>} */
const LIMITS = { vgpr: 'vector registers', sgpr: 'scalar registers', lds: 'LDS', workgroup: 'its workgroup' };

/** @type {(sizes: number[]) => string} */
const sizesText = (sizes) => (sizes[0] ? sizes.slice(0, sizes[2] > 1 ? 3 : 1 + Number(sizes[1] > 1)).map(countText).join(' × ') : '');

/**
 * @param {Trace} trace
 * @param {Slice} slice Of one launch
 * @returns {Fact[]}
 */
function launchFacts(trace, slice) {
  const { row, index } = slice;
  const { site } = trace.kind(slice);
  const variables = site === null ? [] : trace.data.report.sites[site].variables.map(({ name }) => name);
  /** @type {Fact[]} */
  const always = [['Queue', String(row.track.queue)], ['Variables', variables.join(', ')]];
  const shape = trace.data.shapes[row.bytes[index] - 1];
  if (!shape) return always;
  const { vgprs, accum_vgprs: accumulators, sgprs, lds_bytes: lds, scratch_bytes: scratch, occupancy, occupancy_limit: limit } = shape.resources;
  return [
    ['Grid, in work-items', sizesText(shape.grid)],
    ['Workgroup', sizesText(shape.workgroup)],
    ['Registers', vgprs === null ? '' : `${vgprs + (accumulators ?? 0)} vector, ${sgprs} scalar`],
    ['LDS', lds ? bytesText(lds) : ''],
    ['Scratch', scratch ? bytesText(scratch) : ''],
    ['Waves on a SIMD', occupancy === null ? '' : `up to ${occupancy}${limit && limit in LIMITS ? `, limited by ${LIMITS[limit]}` : ''}`],
    ...always,
  ];
}

/**
 * @param {Trace} trace
 * @param {Slice} slice
 * @param {boolean} isBrief Whether it is for a tooltip
 * @returns {HTMLElement[]}
 */
export function describeSlice(trace, slice, isBrief) {
  const { row, index } = slice;
  const kind = trace.kind(slice);
  const ns = row.ends[index] - row.starts[index];
  const isKernel = kind.style === 'kernel';
  const bytes = isKernel ? 0 : row.bytes[index];
  const others = row.others[index];
  const levelText = LEVEL_TEXTS.get(kind.style);
  const isUnfinished = kind.style === 'unfinished';
  const isWork = row.track.gpu !== null && !levelText && !isUnfinished && !others;
  const issuer = isWork || isUnfinished ? trace.issuer(slice) : undefined;
  /** @type {Fact[]} */
  const facts = [
    ['Process', trace.data.processes.length > 1 ? trace.data.processes[row.track.process].name : ''],
    [isUnfinished ? 'Submitted' : 'Start', momentText(row.starts[index], 1)],
    [isUnfinished ? 'Not finished after' : 'Duration', timeText(ns)],
    ['Merged', others ? `${countText(others + 1)} events, which fill ${percentText(ns - row.empty[index], ns)}` : ''],
    ['Waited', isWork && trace.knowsWait(slice) ? timeText(row.waits[index]) : ''],
    ['Issued by', issuer && trace.kind(issuer).short],
    ['At', issuer || kind.name.includes(kind.place ?? '') ? '' : kind.place],
    ['Variable', kind.variable],
    levelText ? [kind.style === 'memory' ? 'In use' : 'Value', levelText(bytes)] : ['Size', bytes ? bytesText(bytes) : ''],
    ['Bandwidth', isWork && bytes && ns ? `${(bytes / ns).toPrecision(3)} GB/s` : ''],
    ...(isKernel && isWork && !isBrief ? launchFacts(trace, slice) : []),
  ];
  const pairs = facts.flatMap(([name, value]) => (value ? [element('div', {}, element('dt', {}, name), element('dd', {}, value))] : []));
  return [element('h3', {}, isBrief ? kind.short : kind.name), element('dl', {}, ...pairs)];
}
