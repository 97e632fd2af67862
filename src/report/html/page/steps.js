// The chart of step times, which leads to each step.

import { card, element, prepareCanvas, prose } from 'page/dom.js';
import { tableGrid } from 'page/tables.js';
import { countText, timeText, withMicro } from 'page/units.js';

/** @import { ReportData } from './types.js' */
/** @import { Navigation } from './navigation.js' */

/** A click takes the longest step within this many pixels, since a slow one may be a thin line. */
const REACH = 3;
/** Bars are cut at this many times the median, or one slow step would flatten the others. */
const TALLEST_RATIO = 4;

/**
 * @param {ReportData['steps']} steps
 * @param {Navigation} navigation
 * @returns {HTMLElement[]}
 */
function chart({ indices, times }, navigation) {
  const canvas = element('canvas', { class: 'strip steps', role: 'img', 'aria-label': 'The time of each step' });
  const pointed = element('span');
  const sorted = Float64Array.from(times).sort();
  const tallest = Math.max(1, Math.min(sorted[sorted.length - 1], TALLEST_RATIO * sorted[sorted.length >> 1]));
  const scale = `up to ${timeText(tallest)}${tallest < sorted[sorted.length - 1] ? ', and longer ones in orange' : ''}`;
  /** @type {(fromX: number, toX: number) => number} */
  const longestBetween = (fromX, toX) => {
    const [first, last] = [fromX, toX].map((x) => Math.max(0, Math.min(times.length - 1, Math.floor((x * times.length) / canvas.clientWidth))));
    let longest = first;
    for (let at = first; at <= last; at++) if (times[at] > times[longest]) longest = at;
    return longest;
  };
  /** @type {() => void} */
  const draw = () => {
    const { pen, colour } = prepareCanvas(canvas);
    const { clientWidth: width, clientHeight: height } = canvas;
    const barWidth = Math.max(1, width / times.length);
    for (let x = 0; x + barWidth / 2 < width; x += barWidth) {
      const ns = times[barWidth > 1 ? Math.round(x / barWidth) : longestBetween(x, x + 0.99)];
      pen.fillStyle = colour(ns > tallest ? 'from' : 'construct');
      pen.fillRect(x, height, barWidth > 4 ? barWidth - 1 : Math.ceil(barWidth), -Math.max(1, (height * ns) / tallest));
    }
  };
  /** @type {(event: MouseEvent) => number} */
  const stepAt = ({ offsetX }) => {
    const reach = canvas.clientWidth / times.length > 2 * REACH ? 0 : REACH;
    return longestBetween(offsetX - reach, offsetX + reach);
  };
  new ResizeObserver(draw).observe(canvas);
  document.addEventListener('theme', draw);
  canvas.addEventListener('pointermove', (event) => (pointed.textContent = `Step ${indices[stepAt(event)]}: ${timeText(times[stepAt(event)])}`));
  canvas.addEventListener('pointerleave', () => (pointed.textContent = ''));
  canvas.addEventListener('click', (event) => navigation.step(indices[stepAt(event)]));
  const last = indices[indices.length - 1];
  const number = element('input', { type: 'number', min: String(indices[0]), max: String(last), placeholder: 'Go to step', 'aria-label': 'Go to step' });
  number.addEventListener('keydown', (event) => event.key === 'Enter' && number.value && number.reportValidity() && navigation.step(number.valueAsNumber));
  return [
    element('div', { class: 'ends muted scale' }, element('span', {}, scale), number),
    canvas,
    element('div', { class: 'ends muted' }, element('span', {}, `step ${indices[0]}`), pointed, element('span', {}, `step ${last}`)),
  ];
}

/**
 * @param {ReportData} data
 * @param {Navigation} navigation
 * @returns {HTMLElement[]}
 */
export function stepsCard(data, navigation) {
  if (!data.report.steps) return [];
  const sentences = data.tables.find((table) => table.title === 'A typical step')?.lead ?? [];
  const slowest = data.tables.find((table) => table.title === 'The slowest steps');
  const { group, indices } = data.steps;
  const remarks = [
    data.processes.length > 1 ? 'Each step is drawn for the process on which it took longest.' : '',
    group > 1 ? `Of every ${countText(group)} steps, the page has the longest.` : '',
  ];
  return [
    card(
      'Steps',
      element('p', {}, ...prose(withMicro(sentences.join(' ')))),
      ...(indices.length ? chart(data.steps, navigation) : []),
      element('p', { class: 'muted' }, remarks.join(' ').trim()),
      slowest ? tableGrid({ ...slowest, rows: slowest.rows.slice(0, 3) }, data, navigation) : '',
    ),
  ];
}
