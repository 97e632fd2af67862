// The roofline: each counted kernel's rate of arithmetic, against its operations for each byte.

import { card, element, shape } from 'page/dom.js';
import { flopRateText, lineKey, percentText, placeText, rateText } from 'page/units.js';

/** @import { Metrics, Report, Roofs } from './types.js' */
/** @import { Navigation } from './navigation.js' */
/** @typedef {{ name: string, metrics: Metrics, intensity: number, rate: number, open: () => void }} Point */

const WIDTH = 860;
const HEIGHT = 400;
const MARGIN = { left: 84, right: 16, top: 12, bottom: 36 };
/** The kernels that get their names beside their points. */
const MOST_LABELS = 8;
/** @type {[string, string][]} */
const CEILINGS = [['vector_fp64', 'FP64'], ['vector_fp32', 'FP32'], ['matrix_fp64', 'FP64 matrix'], ['matrix_fp16', 'FP16 matrix']];

/**
 * The kernels that have a place in the plot, with the costliest first. One that does no arithmetic has none.
 * @param {Report} report
 * @param {Navigation} navigation
 * @returns {Point[]}
 */
function pointsOf(report, navigation) {
  return report.kernels.flatMap(({ name, symbol, metrics }) => {
    const { arithmetic_intensity: intensity, flops_per_second: rate } = metrics;
    if (!intensity || !rate) return [];
    const site = report.sites.find((candidate) => candidate.kernel_symbol === symbol && candidate.file);
    const open = () => (site && navigation.line(lineKey(site))) || navigation.events({ kernel: symbol });
    return [{ name: site ? placeText(site) : name, metrics, intensity, rate, open }];
  });
}

/**
 * A logarithmic axis over whole powers of ten.
 * @param {number[]} values
 * @param {number} from The pixel of the lowest power
 * @param {number} to
 * @returns {{ at: (value: number) => number, ticks: number[] }}
 */
function axis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    at: (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low),
    ticks: Array.from({ length: high - low + 1 }, (_, step) => Number(`1e${low + step}`)),
  };
}

/**
 * The roofs of arithmetic, of which those with one rate share a line.
 * @param {Roofs | null} roofs
 * @returns {Map<number, string[]>}
 */
function ceilingsOf(roofs) {
  const ceilings = new Map();
  for (const [key, name] of CEILINGS) {
    const rate = roofs?.per_second[key];
    const near = [...ceilings.keys()].find((known) => rate && Math.abs(known / rate - 1) < 0.05) ?? rate;
    if (near) ceilings.set(near, [...(ceilings.get(near) ?? []), name]);
  }
  return ceilings;
}

/**
 * @param {Point} point
 * @param {number} x
 * @param {number} y
 * @param {boolean} isNamed
 * @returns {SVGElement}
 */
function mark({ name, metrics, intensity, rate, open }, x, y, isNamed) {
  const share = Math.max(metrics.bandwidth_share ?? 0, metrics.compute_share ?? 0);
  const facts = [`${intensity.toPrecision(3)} FLOP/B`, flopRateText(rate), metrics.bound && `bound by ${metrics.bound}`, share && `${percentText(share, 1)} of its roof`];
  const description = `${name}: ${facts.filter(Boolean).join(', ')}`;
  const group = shape('g', { class: 'point', role: 'link', tabindex: 0, 'aria-label': description }, shape('title', {}, description), shape('circle', { cx: x, cy: y, r: 6 }));
  if (isNamed) group.append(shape('text', { x: x + 9, y: y + 12 }, name));
  group.addEventListener('click', open);
  group.addEventListener('keydown', (event) => event.key === 'Enter' && open());
  return group;
}

/**
 * @param {Point[]} points
 * @param {Roofs | null} roofs
 * @returns {SVGElement}
 */
function plot(points, roofs) {
  const bandwidth = roofs?.per_second.hbm;
  const ceilings = ceilingsOf(roofs);
  const ridges = bandwidth ? [...ceilings.keys()].map((rate) => rate / bandwidth) : [];
  const [right, bottom] = [WIDTH - MARGIN.right, HEIGHT - MARGIN.bottom];
  const across = axis([...points.map((point) => point.intensity), ...ridges], MARGIN.left, right);
  const [least] = across.ticks;
  const up = axis([...points.map((point) => point.rate), ...ceilings.keys(), ...(bandwidth ? [bandwidth * least * 1.5] : [])], bottom, MARGIN.top);
  const grid = [
    ...across.ticks.flatMap((tick) => [
      shape('path', { class: 'rule', d: `M${across.at(tick)} ${MARGIN.top}V${bottom}` }),
      shape('text', { x: across.at(tick), y: bottom + 14, 'text-anchor': 'middle' }, String(tick)),
    ]),
    ...up.ticks.flatMap((tick) => [
      shape('path', { class: 'rule', d: `M${MARGIN.left} ${up.at(tick)}H${right}` }),
      shape('text', { x: MARGIN.left - 6, y: up.at(tick) + 3, 'text-anchor': 'end' }, flopRateText(tick)),
    ]),
    shape('text', { x: (MARGIN.left + right) / 2, y: HEIGHT - 4, 'text-anchor': 'middle' }, 'Operations for each byte of memory'),
  ];
  const lines = [];
  if (bandwidth) {
    const foot = { x: MARGIN.left, y: up.at(bandwidth * least) };
    for (const [rate, names] of ceilings) {
      lines.push(shape('path', { class: 'roof', d: `M${foot.x} ${foot.y}L${across.at(rate / bandwidth)} ${up.at(rate)}H${right}` }));
      lines.push(shape('text', { x: right - 4, y: up.at(rate) - 4, 'text-anchor': 'end' }, `${names.join(', ')}: ${flopRateText(rate)}`));
    }
    lines.push(shape('text', { x: foot.x + 14, y: foot.y + 8 }, `Memory: ${rateText(bandwidth)}`));
  }
  const marks = points.map((point, index) => mark(point, across.at(point.intensity), up.at(point.rate), index < MOST_LABELS));
  return shape('svg', { class: 'roofline', viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'group', 'aria-label': 'Roofline' }, ...grid, ...lines, ...marks.reverse());
}

/**
 * @param {Report} report
 * @param {Navigation} navigation
 * @returns {HTMLElement[]}
 */
export function rooflineCard(report, navigation) {
  const points = pointsOf(report, navigation);
  const unplaced = report.kernels.filter((kernel) => kernel.metrics.counted_launches).length - points.length;
  if (!points.length) return [];
  const { roofs } = points[0].metrics;
  const published = `The roofs are the published peaks of an ${roofs?.product}.`;
  const remarks = [
    roofs && (roofs.source === 'measured' ? 'The roofs are measured ones.' : published),
    'A point leads to its line.',
    unplaced > 0 && `The tables have ${unplaced} more, which do no arithmetic or lack a figure.`,
  ];
  return [card('Roofline', plot(points, roofs), element('p', { class: 'muted' }, remarks.filter(Boolean).join(' ')))];
}
