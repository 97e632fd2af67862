// Where the time went, each GPU's use, and the findings.

import { button, card, element, legend, notesCard, prepareCanvas, prose } from 'page/dom.js';
import { shadeGaps } from 'page/paint.js';
import { rooflineCard } from 'page/roofline.js';
import { LEVEL_TEXTS, lineKey, percentText, placeText, timeText } from 'page/units.js';

/** @import { Kind, Report } from './types.js' */
/** @import { Row, Trace } from './slices.js' */
/**
 * The ways to another tab. `line` returns whether the page has that line's text.
 * @typedef {{ events: (isWanted: (kind: Kind) => boolean) => void, time: (from: number, to: number) => void,
 *   line: (key: string) => boolean }} Jump
 */

/** @type {<Item>(items: Item[], figure: (item: Item) => number) => number} */
const total = (items, figure) => items.reduce((sum, item) => sum + figure(item), 0);

/**
 * @param {Report} report
 * @returns {HTMLElement}
 */
function wallTime({ processes, sites, devices, startup, mpi_calls: calls }) {
  /** @type {(...parts: string[]) => number} */
  const inSites = (...parts) => total(sites, (site) => total(parts, (part) => site.breakdown[`${part}_ns`]));
  // Without constructs, only the GPUs tell.
  const [kernels, copies] = inSites('kernel', 'copies', 'runtime')
    ? [inSites('kernel'), inSites('copies')]
    : [total(devices, (device) => device.kernel_busy_ns), total(devices, (device) => device.busy_ns - device.kernel_busy_ns)];
  /** @type {[string, string, number][]} */
  const parts = [
    ['kernel', 'Kernels', kernels],
    ['unfinished', 'Unfinished kernels', inSites('unfinished')],
    ['to', 'Copies', copies],
    ['construct', 'Allocation, queues and runtime', inSites('allocation', 'queue', 'runtime', 'unknown')],
    ['mpi', 'MPI', total(calls, (call) => call.ns)],
    ['operation', 'Start-up', startup.host_ns],
  ];
  const run = total(processes, (process) => process.recorded_ns);
  const unrecorded = total(processes, (process) => process.end_ns - process.start_ns) - run;
  const known = total(parts, (part) => part[2]);
  parts.push(['parallel', 'Host code', Math.max(0, run - known)]);
  const shown = parts.filter(([, , ns]) => ns > 0);
  const bars = shown.map(([style, name, ns]) => element('div', { title: name, style: `flex: ${ns / Math.max(run, known)} 0 0; background: var(--${style})` }));
  const remarks = [
    processes.length > 1 ? 'The processes are added up.' : '',
    known > run ? 'Threads or GPUs worked at once, so the parts are more than the run.' : '',
    unrecorded > 0 ? `Another ${timeText(unrecorded)} was not recorded, and is left out.` : '',
  ];
  return card(
    'Where the time went',
    element('div', { class: 'stack' }, ...bars),
    legend(shown.map(([style, name, ns]) => [style, `${name} ${timeText(ns)} (${percentText(ns, Math.max(run, known))})`])),
    element('p', { class: 'muted' }, remarks.join(' ')),
  );
}

/**
 * @param {Row[]} rows Of one GPU
 * @param {Trace} trace
 * @param {Jump} jump
 * @returns {HTMLElement}
 */
function strip(rows, trace, jump) {
  const [first, last] = trace.data.span;
  const gaps = trace.gaps.get(rows[0].track.process);
  const canvas = element('canvas', { class: 'strip', role: 'img', 'aria-label': 'Kernels and copies over time' });
  /** @type {() => void} */
  const draw = () => {
    const { pen, colour } = prepareCanvas(canvas);
    const width = canvas.clientWidth;
    const height = canvas.clientHeight;
    for (let x = 0; x < width; x += 4) {
      const [from, to] = [x, x + 4].map((edge) => first + ((last - first) * edge) / width);
      let top = height;
      for (const row of rows) {
        const bar = Math.min(top, (height * (row.busyUntil(to) - row.busyUntil(from))) / (to - from));
        pen.fillStyle = colour(row.track.style);
        pen.fillRect(x, (top -= bar), 4, bar);
      }
    }
    if (gaps) shadeGaps({ pen, colour }, gaps, { from: first, to: last, width, top: 0, height });
  };
  new ResizeObserver(draw).observe(canvas);
  document.addEventListener('theme', draw);
  canvas.addEventListener('click', (event) => {
    const time = first + ((last - first) * event.offsetX) / canvas.clientWidth;
    jump.time(time - (last - first) / 40, time + (last - first) / 40);
  });
  return canvas;
}

/**
 * @param {Trace} trace
 * @param {Jump} jump
 * @returns {HTMLElement[]}
 */
function gpuUse(trace, jump) {
  const { data, rows } = trace;
  const MOST = 16;
  /** @type {Map<string, Row[]>} */
  const gpus = new Map();
  for (const row of rows.filter(({ track }) => track.gpu !== null && !LEVEL_TEXTS.has(track.style))) {
    const name = `GPU ${row.track.gpu}${data.processes.length > 1 ? ` of ${data.processes[row.track.process]}` : ''}`;
    gpus.set(name, [...(gpus.get(name) ?? []), row]);
  }
  const strips = [...gpus].slice(0, MOST).flatMap(([name, own]) => [element('span', {}, name), strip(own, trace, jump)]);
  const axis = element('div', { class: 'ends muted' }, ...data.span.map((ns) => element('span', {}, timeText(ns))));
  const rest = element('p', { class: 'muted' }, gpus.size > MOST ? `The timeline has ${gpus.size - MOST} more.` : '');
  /** @type {[string, string][]} */
  const unknown = [['unfinished', 'Submitted and not finished'], ['gap', 'Not recorded']];
  const shown = unknown.filter(([style]) => data.kinds.some((kind) => kind.style === style));
  const key = legend([['kernel', 'Kernels'], ['to', 'To GPU'], ['from', 'From GPU'], ['idle', 'Idle'], ...shown]);
  return gpus.size ? [card('GPU use over time', element('div', { class: 'strips' }, ...strips, element('span'), axis), key, rest)] : [];
}

/**
 * @param {Trace} trace
 * @param {Jump} jump
 * @returns {HTMLElement}
 */
export function overview(trace, jump) {
  const { report, kinds } = trace.data;
  /** @type {(finding: import('./types.js').Fix) => HTMLElement} */
  const item = (finding) => {
    /** @type {(kind: Kind) => boolean} */
    const isIts = (kind) => (finding.file ? kind.lines.includes(lineKey(finding)) : kind.symbol !== null && kind.symbol === finding.kernel_symbol);
    const place = placeText(finding) || kinds.find(isIts)?.name || '';
    const head = [
      kinds.some(isIts) ? button(place, () => jump.events(isIts), { class: 'link', title: 'Show in the timeline' }) : element('b', {}, place),
      ...finding.kinds.map((kind) => element('span', { class: 'badge' }, kind)),
      element('span', { class: 'saving' }, finding.saving_ns ? timeText(finding.saving_ns) : ''),
    ];
    return element('li', {}, element('div', {}, ...head), element('p', {}, ...prose(finding.message)));
  };
  const fixes = report.fixes.filter((fix) => !fix.accepted);
  const findings = fixes.filter((fix) => !fix.kinds.includes('near-roof')).map(item);
  const praised = fixes.filter((fix) => fix.kinds.includes('near-roof')).map(item);
  const praise = praised.length ? [card('What to leave alone', element('ol', { class: 'findings' }, ...praised))] : [];
  const advice = findings.length ? element('ol', { class: 'findings' }, ...findings) : element('p', { class: 'muted' }, 'Nothing was found.');
  const withheld = trace.data.withheld ? [element('p', { class: 'muted' }, trace.data.withheld)] : [];
  const warnings = report.warnings.map((warning) => card('Warning', element('p', {}, ...prose(warning))));
  const notes = report.notes.filter((note) => !report.warnings.includes(note));
  const pictures = [wallTime(report), ...gpuUse(trace, jump), ...rooflineCard(report, jump)];
  return element('div', {}, ...warnings, ...pictures, card('What to fix', advice, ...withheld), ...praise, ...notesCard(notes));
}
