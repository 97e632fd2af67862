// The pages of `compare`, `history` and a suite.

import { card, element, legend, notesCard, shape } from 'page/dom.js';
import { grid } from 'page/grid.js';
import { histogram } from 'page/histogram.js';
import { timeText } from 'page/units.js';

/**
 * @param {import('./types.js').ComparisonData} data
 * @returns {HTMLElement[]}
 */
export function comparisonPage({ conclusion, regression, totals, rows, notes }) {
  /** @type {(first: number) => import('./grid.js').Column<{ cells: string[] }>[]} */
  const figures = (first) => ['Base', 'New', 'Ratio', '95% interval', 'Verdict'].map((title, index) => ({ title, cell: ({ cells }) => cells[first + index] ?? '' }));
  const constructs = grid(rows, [
    {
      title: 'Construct',
      value: ({ label }) => label,
      cell: ({ label, regression: isSlower, details }) =>
        element('div', {}, element('b', { class: isSlower ? 'bad' : '' }, label), ...details.map((detail) => element('div', { class: 'muted' }, detail))),
    },
    { title: 'Time', value: ({ clock }) => clock },
    ...figures(0),
    { title: 'Durations', cell: ({ histograms }) => histogram(histograms, 264, 24) },
  ]);
  return [
    element('p', { class: `banner ${regression ? 'bad' : ''}` }, conclusion),
    ...(totals.length ? [card('Totals', grid(totals.map((cells) => ({ cells })), [{ title: '', cell: ({ cells }) => cells[0] }, ...figures(1)]))] : []),
    card('Constructs', legend([['kernel', 'Base, above'], ['to', 'New, below']]), constructs),
    ...notesCard(notes),
  ];
}

/**
 * @param {import('./types.js').Trend} trend
 * @param {string[]} results
 * @returns {HTMLElement}
 */
function trendCard({ label, clock, ns, shifts }, results) {
  const LEFT = 64;
  const WIDTH = 540;
  const HEIGHT = 110;
  const known = ns.flatMap((time, at) => (time ? [{ time, at }] : []));
  const least = 0.95 * Math.min(...known.map(({ time }) => time));
  const most = 1.05 * Math.max(...ns);
  /** @type {(at: number) => number} */
  const x = (at) => LEFT + ((WIDTH - LEFT) * (at + 0.5)) / ns.length;
  /** @type {(time: number) => number} */
  const y = (time) => 8 + (HEIGHT * (most - time)) / (most - least);
  const marks = known.length ? [least, (least + most) / 2, most] : [];
  const chart = shape(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${HEIGHT + 16}`, role: 'img', class: 'trend', 'aria-label': `${label}, over ${results.length} results` },
    ...marks.flatMap((time) => [
      shape('rect', { x: LEFT, y: y(time), width: WIDTH - LEFT, height: 1, fill: 'var(--border)' }),
      shape('text', { x: LEFT - 6, y: y(time) + 4, 'text-anchor': 'end' }, timeText(time)),
    ]),
    ...shifts.map(([at]) => shape('rect', { x: x(at - 0.5), y: 8, width: 2, height: HEIGHT, fill: 'var(--from)' })),
    shape('polyline', { points: known.map(({ time, at }) => `${x(at)},${y(time)}`).join(' '), fill: 'none', stroke: 'var(--kernel)', 'stroke-width': 1.5 }),
    ...known.map(({ time, at }) => shape('circle', { cx: x(at), cy: y(time), r: 3, fill: 'var(--kernel)' }, shape('title', {}, `${results[at]}: ${timeText(time)}`))),
  );
  const ends = [results[0], ...results.slice(1).slice(-1)].map((name) => element('span', { title: name }, name));
  return card(`${label}, ${clock} time`, chart, element('div', { class: 'ends muted' }, ...ends), ...shifts.map(([at, text]) => element('p', {}, `${results[at]}: ${text}`)));
}

/**
 * @param {import('./types.js').HistoryData} data
 * @returns {HTMLElement[]}
 */
export function historyPage({ cases }) {
  return cases.flatMap(({ title, results, reasons, trends }) => [
    ...(cases.length > 1 ? [element('h2', {}, title)] : []),
    ...reasons.flatMap((reason, at) => (reason === null ? [] : [element('p', {}, `${results[at]}: accepted. ${reason}`)])),
    element('div', { class: 'trends' }, ...trends.map((trend) => trendCard(trend, results))),
  ]);
}

/**
 * @param {import('./types.js').SuiteCase} suiteCase
 * @returns {HTMLElement}
 */
function caseSection({ name, status, message, output, comparison }) {
  const body = comparison ? comparisonPage(comparison) : [element('p', {}, message), ...(output ? [element('pre', { class: 'card' }, output)] : [])];
  const section = element('details', {}, element('summary', {}, `${name}: ${status}`), ...body);
  section.toggleAttribute('open', ['crashed', 'timed out', 'regression'].includes(status));
  return section;
}

/**
 * @param {import('./types.js').SuiteData} data
 * @returns {HTMLElement[]}
 */
export function suitePage({ conclusion, is_bad: isBad, rows, cases }) {
  /** @type {import('./grid.js').Column<string[]>[]} */
  const columns = ['Case', 'Time', 'Base', 'New', 'Ratio', 'Verdict'].map((title, index) => ({ title, cell: (cells) => cells[index] }));
  return [element('p', { class: `banner ${isBad ? 'bad' : ''}` }, conclusion), card('Cases', grid(rows, columns)), ...cases.map(caseSection)];
}
